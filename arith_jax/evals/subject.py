"""What every evaluator measures: one checkpoint of a run, ready to generate."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from arith_jax import checkpoints, files
from arith_jax.decode import Params
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.predict import Completion, Predictor
from arith_jax.rundir import RunDirectory
from arith_jax.tasks.base import Problem


@dataclasses.dataclass(frozen=True)
class Subject:
    run: RunDirectory
    predictor: Predictor
    params: Params
    step: int

    @classmethod
    def load(cls, workdir: files.PathLike, step: int | None = None) -> Self:
        """Without a step, the newest."""
        run = RunDirectory.open(workdir)
        experiment = Experiment.from_config(run.config)
        step, params = _restore(run, experiment, step)
        return cls(run, Predictor(experiment), params, step)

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
        return frozenset(self.experiment.splits.d1 if self.run.trained_here else ())

    def result_path(self, kind: str, *settings: Any) -> Path:
        """The same settings give the same file again."""
        name = hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
        (self.run.path / kind).mkdir(exist_ok=True)
        return self.run.path / kind / f"step{self.step}_{name}.json"


def _restore(run: RunDirectory, experiment: Experiment, step: int | None) -> tuple[int, Params]:
    saved = checkpoints.saved_steps(run.checkpoints)
    if not saved:
        raise InputError(f"The run in {run.path} has no checkpoint yet. Run its command again.")
    if step is not None and step not in saved:
        steps = ", ".join(map(str, saved))
        raise InputError(f"The run in {run.path} has no step {step}; it has {steps}.")
    step = saved[-1] if step is None else step
    return step, checkpoints.restore(run.checkpoints, step, "params", experiment.abstract_params())
