"""Addition, with its variants, and subtraction."""

import functools
import operator
from typing import Any

import numpy as np

from arith_jax.tasks.base import DIGITS, Problem, Symbols
from arith_jax.tasks.digits import number
from arith_jax.tasks.numeric import NumericTask

_RANDOM_WORST_CASES = 20
_PASSING_ON = [(x, y) for x in range(10) for y in range(9 - x, 10)]


class Add(NumericTask):
    """a + b. It also draws the long carries on which models fail first."""

    sign = "+"
    other_signs = ("plus",)
    works_on_arrays = True

    def operate(self, *operands: Any) -> Any:
        return functools.reduce(operator.add, operands)

    def carry_chains(
        self, rng: np.random.RandomState, digits_NxKxW: np.ndarray, lengths_N: np.ndarray
    ) -> np.ndarray | None:
        if not self.is_plain:
            return None
        count, places_W = len(lengths_N), np.arange(digits_NxKxW.shape[-1])
        nines = np.stack([digits_NxKxW[:, 0], 9 - digits_NxKxW[:, 0]], axis=1)
        pairs = np.array(_PASSING_ON)[rng.randint(len(_PASSING_ON), size=count), :, None]
        chains = np.where(rng.randint(2, size=(count, 1, 1)), pairs, nines)
        started = places_W >= rng.randint(lengths_N)[:, None, None]
        return np.where(started, chains, digits_NxKxW) * (places_W < lengths_N[:, None, None])

    def carry_chain(self, rng: np.random.RandomState, length: int) -> Problem | None:
        """Draws a sum whose upper columns all make 9, or repeat one pair of 9 or more."""
        if not self.is_plain:
            return None
        columns = _chain(rng, length, start := rng.randint(length))
        if rng.randint(2):
            columns[start:] = _PASSING_ON[rng.randint(len(_PASSING_ON))]
        return _problem(columns)

    def worst_cases(self, length: int) -> list[Problem]:
        if not self.is_plain:
            return []

        def run(body: str, last: str = "", first: str = "") -> Symbols:
            return number((first + body * length)[: length - len(last)] + last)

        nines, one, zero = run("9"), ("1",), ("0",)
        pairs = [(nines, one), (nines, nines), (nines, zero), (run("9", first="1"), one)]
        pairs += [(run("5"), run("4", last="5")), (run("5"), run("4")), (run("9", last="8"), one)]
        problems = [Problem(pair[::way]) for pair in pairs for way in (1, -1)]
        rng = np.random.RandomState(length)
        for _ in range(_RANDOM_WORST_CASES):
            columns = _chain(rng, length, start=1)
            columns[0] = rng.randint(5, 10, size=2)
            problems.append(_problem(columns))
        return [problem for problem in dict.fromkeys(problems) if problem.length == length]


class AddMany(Add):
    """a + b + c, or `options.operand_count` numbers."""

    operand_count = 3


class Modular(Add):
    """(a + b) mod 97, or mod `options.modulus`."""

    modulus = 97


def _chain(rng: np.random.RandomState, length: int, start: int) -> np.ndarray:
    """Returns random pairs of digits, units first, that sum to 9 from `start` on."""
    columns = rng.randint(10, size=(length, 2))
    columns[start:, 1] = 9 - columns[start:, 0]
    return columns


def _problem(columns: np.ndarray) -> Problem:
    return Problem(tuple(number(DIGITS[digit] for digit in x) for x in columns[::-1].T.tolist()))


class Subtract(NumericTask):
    """a - b, which may be negative."""

    sign = "-"
    other_signs = "\N{MINUS SIGN}", "minus"
    works_on_arrays = True

    def operate(self, *operands: Any) -> Any:
        return functools.reduce(operator.sub, operands)
