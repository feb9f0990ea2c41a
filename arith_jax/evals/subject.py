"""What every evaluator measures: one checkpoint of a run, ready to generate."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any, Self

from arith_jax.errors import InputError, unknown
from arith_jax.experiment import Experiment
from arith_jax.inference.answerer import Answerer
from arith_jax.inference.completion import Completion
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import backend, hosts
from arith_jax.served.endpoint import Served
from arith_jax.storage import checkpoints, locks, paths
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import RunDirectory
from arith_jax.tasks.base import Problem
from arith_jax.types import PRECISIONS, Params, PathLike


@dataclasses.dataclass(frozen=True)
class Subject:
    """A run's experiment, and what answers for it at one step."""

    run: RunDirectory
    experiment: Experiment
    answerer: Answerer
    step: int
    precision: str = "highest"

    @classmethod
    def load(cls, workdir: PathLike, step: int | None = None, precision: str = "highest") -> Self:
        """Without a step, the newest."""
        if precision not in PRECISIONS:
            raise unknown("precision", str(precision), PRECISIONS)
        locks.require_shared(paths.path_of(workdir))
        run = RunDirectory.open(workdir)
        return cls.of(run, Experiment.from_config(run.config, run), step, precision)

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
            return cls(run, experiment, Served(experiment, run), 0)
        step, params = _restore(run, experiment, step)
        return cls(run, experiment, Predictor.of(experiment, params, precision), step, precision)

    def at(self, step: int) -> Self:
        """Another checkpoint, which shares what has been compiled."""
        predictor = self.predictor
        step, params = _restore(self.run, self.experiment, step)
        return dataclasses.replace(self, answerer=predictor.with_params(params), step=step)

    @property
    def predictor(self) -> Predictor:
        """The answerer, for work that needs more of a model than its answers."""
        if not isinstance(self.answerer, Predictor):
            raise InputError(f"The run in {self.run.path} has no weights: its model is served.")
        return self.answerer

    @property
    def params(self) -> Params:
        return self.predictor.weights.params

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        return self.answerer.complete(problems)

    def trained_on(self) -> frozenset[Problem]:
        """The problems that it is known to have seen."""
        return self.experiment.data.seen if self.run.trained_here else frozenset()

    @property
    def training_set_known(self) -> bool:
        """Whether `trained_on` is all. It is not for fresh data, or imported weights."""
        return self.run.trained_here and self.experiment.data.seen_is_all

    @property
    def folder(self) -> Path:
        """Where its results go. Those at a lower precision never mix with the run's own."""
        lowered = self.precision != "highest"
        return self.run.path / f"precision_{self.precision}" if lowered else self.run.path

    def provenance(self) -> dict[str, Any]:
        """What every result records of how it was computed."""
        return {"platform": backend.describe(), "precision": self.precision}

    def result_path(self, kind: str, *settings: Any) -> Path:
        """The same settings give the same file again."""
        name = hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
        return self.folder / kind / f"step{self.step}_{name}.json"


def _restore(run: RunDirectory, experiment: Experiment, step: int | None) -> tuple[int, Params]:
    like = experiment.abstract_params()
    if step is None:
        newest = checkpoints.restore_newest(run.checkpoints, params=like)
        if newest is None:
            raise InputError(f"The run in {run.path} has no checkpoint yet. Run its command again.")
        hosts.require_same("newest checkpoint", newest[0])
        return newest[0], newest[1]["params"]
    if step not in (saved := checkpoints.saved_steps(run.checkpoints)):
        steps = ", ".join(map(str, saved)) or "none yet"
        raise InputError(f"The run in {run.path} has no step {step}; it has {steps}.")
    return step, checkpoints.restore(run.checkpoints, step, params=like)["params"]
