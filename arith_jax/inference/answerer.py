"""The view of a model that most evaluators take: its experiment, and an `Answerer` of problems."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.inference.completion import Completion
from arith_jax.inference.predict import Predictor
from arith_jax.tasks.base import Problem
from arith_jax.types import Params


class Answerer(Protocol):
    """Answers problems: with a model's weights, an endpoint or a bigram table."""

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        """Returns what followed each problem's prompt, in the problems' order."""


@dataclasses.dataclass(frozen=True)
class Model:
    """Pairs an experiment with the `Answerer` for its problems. It has no run directory."""

    experiment: Experiment
    answerer: Answerer

    @property
    def has_weights(self) -> bool:
        """Tells whether the answerer is a `Predictor`, which runs the model in this process."""
        return isinstance(self.answerer, Predictor)

    @property
    def predictor(self) -> Predictor:
        """Returns the answerer as a `Predictor`, for work that needs the weights or the logits.

        Raises `InputError` if the model only gives answers, as an endpoint does.
        """
        if not isinstance(self.answerer, Predictor):
            raise InputError("This model has no weights: it only gives answers.")
        return self.answerer

    @property
    def params(self) -> Params:
        """Returns the weights."""
        return self.predictor.weights.params

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        """Returns what followed each problem's prompt."""
        return self.answerer.complete(problems)
