"""Takes the measurements that go into a run's metrics, and decides at which steps they are due."""

import functools
import itertools
import math
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from arith_jax.data.encoding import Examples
from arith_jax.data.rounds import Rounds
from arith_jax.evals.splits import score_splits
from arith_jax.experiment import Experiment
from arith_jax.inference.inspection import mean_loss
from arith_jax.inference.predict import Predictor


def next_measurement(config: ConfigDict, step: int) -> int:
    """Returns the first step after `step` at which a measurement is scheduled.

    Measurements follow `eval_every` or `evals_per_decade`, and also come at the start of each
    round. The schedule ignores `config.steps`, so the result may lie beyond the run's end.
    """
    return int(min(_next_regular(config, step), Rounds(config).next_start(step)))


def _next_regular(config: ConfigDict, step: int) -> int:
    if not config.evals_per_decade:
        return step + config.eval_every - step % config.eval_every
    first = math.floor(math.log10(max(step, 1)) * config.evals_per_decade)
    steps = (round(10 ** (n / config.evals_per_decade)) for n in itertools.count(first))
    return next(x for x in steps if x > step)


def is_measured(config: ConfigDict, step: int) -> bool:
    return step in (0, config.steps) or next_measurement(config, step - 1) == step


class Watch:
    """Measures a run during training: its scores on the splits, test loss and weight norm.

    The scores on the splits are only recorded. None of them has any effect on training.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._config = experiment, experiment.config

    def measure(
        self, predictor: Predictor, step: int, learning_rate: float | None
    ) -> dict[str, Any]:
        experiment, weights = self._experiment, jax.tree.leaves(predictor.weights.params)
        tested = self._tested
        return {
            **score_splits(experiment, predictor, step, self._config.eval_examples),
            "test_loss": tested and mean_loss(experiment.model(), predictor, tested),
            "learning_rate": learning_rate,
            "weight_norm": math.sqrt(sum(np.square(x).sum(dtype=float) for x in weights)),
        }

    @functools.cached_property
    def _tested(self) -> Examples | None:
        problems = self._experiment.data.tested[0][: self._config.eval_examples]
        return self._experiment.codec.encode(problems) if problems else None
