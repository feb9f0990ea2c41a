"""What every evaluator measures: one checkpoint of a run, ready to generate."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any, Self

from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.completion import Completion
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import hosts
from arith_jax.served.predictor import predictor_of
from arith_jax.storage import checkpoints, locks, paths
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import RunDirectory
from arith_jax.tasks.base import Problem
from arith_jax.types import Params, PathLike


@dataclasses.dataclass(frozen=True)
class Subject:
    run: RunDirectory
    predictor: Predictor
    params: Params
    step: int

    @classmethod
    def load(cls, workdir: PathLike, step: int | None = None) -> Self:
        """Without a step, the newest."""
        locks.require_shared(paths.path_of(workdir))
        run = RunDirectory.open(workdir)
        experiment = Experiment.from_config(run.config, run)
        step, params = _restore(run, experiment, step)
        return cls(run, predictor_of(experiment, run), params, step)

    def at(self, step: int) -> Self:
        """Another checkpoint, which shares what has been compiled."""
        step, params = _restore(self.run, self.experiment, step)
        return dataclasses.replace(self, params=params, step=step)

    @property
    def experiment(self) -> Experiment:
        return self.predictor.experiment

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        return self.predictor.complete(self.params, problems)

    def trained_on(self) -> frozenset[Problem]:
        """Empty for imported weights, whose training set is unknown."""
        return frozenset(self.experiment.data.splits.train if self.run.trained_here else ())

    def result_path(self, kind: str, *settings: Any) -> Path:
        """The same settings give the same file again."""
        name = hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
        return self.run.path / kind / f"step{self.step}_{name}.json"


def _restore(run: RunDirectory, experiment: Experiment, step: int | None) -> tuple[int, Params]:
    if not experiment.source.has_weights:
        if step:
            raise InputError(f"The run in {run.path} has no step {step}: its model is served.")
        return 0, {}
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
