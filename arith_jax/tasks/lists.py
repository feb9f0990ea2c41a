"""Tasks that repeat a list: as it is, reversed or sorted."""

import functools
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Problem, Symbols, Task

_MAX_SYMBOLS = 10_000


class _OnNumbers(Task):
    symbol_count: ClassVar[int] = 10
    distinct: ClassVar[bool] = False
    """Whether no symbol occurs twice in a problem. Alpha then has no effect."""
    rescales_alpha = True

    @functools.cached_property
    def symbols(self) -> Symbols:  # type: ignore[override]
        return tuple(map(str, range(self.symbol_count)))

    def refusal(self) -> str | None:
        fitting = 2 <= self.symbol_count <= _MAX_SYMBOLS
        return None if fitting else f"options.symbol_count must be from 2 to {_MAX_SYMBOLS:,}"

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        if not self.distinct:
            return super().draw(rng, lengths, alpha)
        if lengths[0] > self.symbol_count:
            raise InputError(
                f"There are no {lengths[0]:,} distinct symbols among {self.symbol_count:,}. Raise "
                "options.symbol_count, or lower the length and format.max_length."
            )
        drawn = rng.permutation(self.symbol_count)[: lengths[0]]
        return Problem((tuple(map(self.symbols.__getitem__, drawn.tolist())),))

    def count(self, shortest: int, longest: int) -> int:
        if not self.distinct:
            return super().count(shortest, longest)
        return sum(math.perm(self.symbol_count, n) for n in range(shortest, longest + 1))

    def read_problem(self, text: str) -> Problem:
        problem = super().read_problem(text)
        if self.distinct and len(set(problem.operands[0])) < problem.length:
            raise InputError(f"{quoted(text)} repeats a symbol, which this task never does.")
        return problem


class Sort(_OnNumbers):
    """The answer is the list in ascending order."""

    instruction = "sort:"
    configurable = "symbol_count", "distinct"

    def solve(self, problem: Problem) -> Symbols:
        return tuple(sorted(problem.operands[0], key=int))


class UniqueCopy(_OnNumbers):
    """Copies distinct symbols, so that a model can find its place by content (Huang et al.)."""

    instruction = "copy:"
    alignment = "same"
    symbol_count, distinct = 150, True
    configurable = ("symbol_count",)

    def solve(self, problem: Problem) -> Symbols:
        return problem.operands[0]


class Copy(Task):
    """The answer is the question."""

    instruction = "copy:"
    alignment = "same"

    def solve(self, problem: Problem) -> Symbols:
        return problem.operands[0]


# Stored runs depend on these words and their order.
_NOUNS = """
apple bag ball bed bell bike bird boat book box bus cake car cat chair coat cow cup desk dog
door egg fish fox hat horse house key lamp map moon pen pig ring shoe star sun table train tree
"""


class Reverse(Task):
    """The answer is the list, last item first."""

    symbols = tuple(_NOUNS.split())
    instruction = "reverse the list:"
    separator = ","
    alignment = "mirrored"

    def solve(self, problem: Problem) -> Symbols:
        return problem.operands[0][::-1]
