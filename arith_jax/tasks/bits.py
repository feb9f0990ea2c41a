"""One bit that sums up a sequence of bits."""

from collections.abc import Sequence

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Problem, Symbols, Task


class Parity(Task):
    """1 if the number of ones is odd."""

    symbols = "0", "1"
    instruction = "parity:"
    classifies = rescales_alpha = True

    def solve(self, problem: Problem) -> Symbols:
        return (str(problem.operands[0].count("1") % 2),)


class Majority(Task):
    """The bit that occurs more often. A tie is no problem of this task."""

    symbols = "0", "1"
    instruction = "majority:"
    classifies = rescales_alpha = True

    def solve(self, problem: Problem) -> Symbols:
        return (str(int(_lead(problem) > 0)),)

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        problem = super().draw(rng, lengths, alpha)
        while not _lead(problem):
            # At alpha 0 the bits alternate, so an even length would tie for ever.
            problem = super().draw(rng, lengths, max(alpha, 0.01))
        return problem

    def read_problem(self, text: str) -> Problem:
        problem = super().read_problem(text)
        if not _lead(problem):
            raise InputError(f"{quoted(text)} is a tie, which has no majority.")
        return problem


def _lead(problem: Problem) -> int:
    return 2 * problem.operands[0].count("1") - problem.length
