"""The one thing that evaluators need of a model."""

from collections.abc import Sequence
from typing import Protocol

from arith_jax.inference.completion import Completion
from arith_jax.tasks.base import Problem


class Answerer(Protocol):
    """Whatever answers problems: a model's weights, an endpoint or a bigram table."""

    def complete(self, problems: Sequence[Problem]) -> list[Completion]:
        """What followed each problem's prompt, in the problems' order."""
