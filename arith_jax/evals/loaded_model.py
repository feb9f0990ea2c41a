"""One checkpoint of a run, ready to generate."""

import dataclasses
import functools
import hashlib
import os
import time
import uuid
from collections.abc import Mapping
from typing import Any, Self

from arith_jax.config.sources import hashed
from arith_jax.data.seen import UNKNOWN, Seen
from arith_jax.errors import InputError, unknown
from arith_jax.experiment import Experiment
from arith_jax.inference.answerer import Model
from arith_jax.inference.edits import Edit, edited_hooks, edited_params
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import backend, hosts
from arith_jax.runtime.compile_cache import cache_home
from arith_jax.runtime.progress import say
from arith_jax.served.endpoint import Served
from arith_jax.storage import checkpoints, files, locks, paths
from arith_jax.storage.identity import Identity, answering, changes, own_code, weights_digest
from arith_jax.storage.paths import Path
from arith_jax.storage.proofs import warn_of_stale_proofs
from arith_jax.storage.rundir import RunDirectory
from arith_jax.storage.scores import Exposure
from arith_jax.types import PRECISIONS, Params, PathLike


@dataclasses.dataclass(frozen=True)
class LoadedModel(Model):
    """A `Model` that knows its run and step, and so its training data and its results' folder."""

    run: RunDirectory
    step: int
    precision: str = "highest"
    subfolder: str = ""
    """The subfolder of the run that keeps this model's results apart from the run's own.

    It is empty for the run's own model, and is set if, say, the model was edited or its code has
    changed.
    """
    edits: tuple[str, ...] = ()
    """The names of the edited activations, and `params` if any weights are edited."""
    scratch: Path | None = None
    """The temporary folder to which a dry run writes its results, so that the run's own directory
    stays unchanged. It is None outside a dry run."""

    @classmethod
    def load(cls, workdir: PathLike, step: int | None = None, precision: str = "highest") -> Self:
        """Opens the run in `workdir`, and loads its checkpoint at `step`, by default the newest."""
        if precision not in PRECISIONS:
            raise unknown("precision", str(precision), PRECISIONS)
        locks.require_shared(paths.path_of(workdir))
        run = RunDirectory.open(workdir)
        run.require_code_outside()
        experiment = Experiment.from_config(run.config, run)
        warn_of_stale_proofs(run.path)
        subfolder, code = "", answering(own_code(run.config))
        if changed := changes(run.identity, code):
            subfolder = f"changed_code/{hashed(sorted(code.values()))}"
            say(
                f"warning: The code of {' and '.join(changed)} has changed since {run.path} began. "
                f"Results of the present code go to {subfolder} there, and enter no report."
            )
        if experiment.data.lost:
            say(f"warning: {run.path} has lost its record of the problems that it trained on.")
        return dataclasses.replace(cls.of(run, experiment, step, precision), subfolder=subfolder)

    @classmethod
    def of(
        cls,
        run: RunDirectory,
        experiment: Experiment,
        step: int | None = None,
        precision: str = "highest",
    ) -> Self:
        if not experiment.source.has_weights:
            if step:
                raise InputError(f"The run in {run.path} has no step {step}: its model is served.")
            return cls(experiment, Served(experiment, run), run, 0)
        step, params = _restore(run, experiment, step)
        return cls(experiment, Predictor.of(experiment, params, precision), run, step, precision)

    def at(self, step: int) -> Self:
        """Returns the model at another step of the same run. Both share their compiled programs."""
        predictor = self.predictor
        step, params = _restore(self.run, self.experiment, step)
        return dataclasses.replace(self, answerer=predictor.with_params(params), step=step)

    def edited(self, activations: Mapping[str, Edit], params: Mapping[str, Any] | None) -> Self:
        weights = self.params if params is None else edited_params(self.params, params)
        experiment, predictor = self.experiment, self.predictor.with_params(weights)
        if activations:  # New weights alone need no new programs.
            experiment = dataclasses.replace(
                experiment, hooks=edited_hooks(experiment, activations)
            )
            predictor = Predictor.of(experiment, weights, self.precision)
        edits = tuple(
            dict.fromkeys([*self.edits, *activations, *["params"] * (params is not None)])
        )
        return dataclasses.replace(
            self,
            experiment=experiment,
            answerer=predictor,
            subfolder=new_folder("edited"),
            edits=edits,
        )

    @functools.cached_property
    def seen(self) -> Seen:
        """Returns what this checkpoint was trained on."""
        known = self._has_record and not self.experiment.data.lost
        return self.experiment.data.seen_by(self.step) if known else UNKNOWN

    @property
    def exposure(self) -> Exposure:
        """Returns the lengths of the problems that this checkpoint was trained on."""
        found = self.experiment.data.exposure(self.step)
        return found if self._has_record else found._replace(trained_elsewhere=True)

    @property
    def _has_record(self) -> bool:
        """Tells whether this run trained these weights, and so knows what they were trained on.

        Edited weights do not count, since they may have had any training.
        """
        return self.run.trained_here and "params" not in self.edits

    @property
    def is_runs_own(self) -> bool:
        """Tells whether the model is as it was trained: no edit, new code or lower precision."""
        return not self.subfolder and self.precision == "highest"

    @functools.cached_property
    def identity(self) -> Identity:
        """Returns the hashes of the weights, data files and user's code behind the model's results.

        A stored result is reused only if it has the same identity.
        """
        weights = {"weights": weights_digest(self.params)} if self.has_weights else {}
        return weights | answering(self.experiment.identity)

    @functools.cached_property
    def folder(self) -> Path:
        """Returns the folder for the model's results. Each lower precision has its own folder."""
        lowered = f"precision_{self.precision}" * (self.precision != "highest")
        return (self.scratch or _writable(self.run.path)) / self.subfolder / lowered

    def provenance(self) -> dict[str, Any]:
        """Returns what every result records of how it was computed."""
        edits = {"edits": list(self.edits)} if self.edits else {}
        return {
            "platform": backend.describe(),
            "precision": self.precision,
            "identity": self.identity,
            **edits,
            **self.confounds,
        }

    @property
    def confounds(self) -> dict[str, list[str]]:
        """Returns a result's `confounds` key, which lists what an endpoint's server does unasked.

        An example is a server that cuts long prompts. The dict is empty if the model has weights,
        or if the run has no record of its server.
        """
        server = None if self.has_weights else files.read_if_whole(self.run.server)
        return {"confounds": server["confounds"]} if server else {}

    def result_path(self, kind: str, *settings: Any) -> Path:
        """Returns the path of a result's JSON file, named by the step and a hash of `settings`."""
        name = hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
        return self.folder / kind / f"step{self.step}_{name}.json"


def new_folder(kind: str) -> str:
    """Returns a unique subfolder name for the results of an edited model or a user's function.

    A user's function has no hash to name the folder by, so the name has the time and a random
    suffix.
    """
    return hosts.on_lead(lambda: f"{kind}/{time.strftime('%Y%m%d_%H%M%S')}_{uuid.uuid4().hex[:8]}")


def _writable(path: Path) -> Path:
    """Returns the run's path or, if that is read-only, a folder in the user's cache."""
    if paths.is_remote(path) or not path.exists() or os.access(path, os.W_OK):
        return path
    name = hashlib.sha256(os.fsencode(paths.absolute(path))).hexdigest()[:12]
    elsewhere = paths.as_path(cache_home() / "arith_jax_results" / f"{path.name}_{name}")
    say(f"{path} is read-only, so results go to {elsewhere}.")
    return elsewhere


def _restore(run: RunDirectory, experiment: Experiment, step: int | None) -> tuple[int, Params]:
    like = experiment.abstract_params()
    if step is None:
        newest = checkpoints.restore_newest(run.checkpoints, params=like)
        if newest is None:
            state = "has lost its checkpoints" if run.result.exists() else "has no checkpoint yet"
            raise InputError(f"The run in {run.path} {state}. Run its command again.")
        last = (files.read_if_whole(run.result) or {}).get("step", 0)
        if last > newest[0] and last not in checkpoints.saved_steps(run.checkpoints):
            say(f"warning: {run.path} has lost step {last:,}, its last. Using step {newest[0]:,}.")
        hosts.require_same("newest checkpoint", newest[0])
        return newest[0], newest[1]["params"]
    if step not in (saved := checkpoints.saved_steps(run.checkpoints)):
        steps = ", ".join(map(str, saved)) or "none yet"
        raise InputError(f"The run in {run.path} has no step {step}; it has {steps}.")
    return step, checkpoints.restore(run.checkpoints, step, params=like)["params"]
