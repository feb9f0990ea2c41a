"""One bit that sums up a sequence of bits."""

import itertools
from collections.abc import Sequence

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import NO_LABEL, Problem, Symbols, Task


class Parity(Task):
    """Answers 1 if the number of ones is odd."""

    symbols = "0", "1"
    instruction = "parity:"
    classifies = rescales_alpha = True
    chance_level = 1 / 2

    def solve(self, problem: Problem) -> Symbols:
        return (str(problem.operands[0].count("1") % 2),)

    def labels(self, problem: Problem) -> Symbols:
        counts = itertools.accumulate(map(int, problem.operands[0]))
        return tuple([self.symbols[ones % 2] for ones in counts])


class Majority(Task):
    """Answers with the bit that occurs more often. A tie is no problem of this task."""

    symbols = "0", "1"
    instruction = "majority:"
    classifies = rescales_alpha = True
    chance_level = 1 / 2

    def solve(self, problem: Problem) -> Symbols:
        return (str(int(_lead(problem) > 0)),)

    def labels(self, problem: Problem) -> Symbols:
        leads = itertools.accumulate(2 * int(bit) - 1 for bit in problem.operands[0])
        return tuple([self.symbols[lead > 0] if lead else NO_LABEL for lead in leads])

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
