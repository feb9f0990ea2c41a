"""What all operations on two whole numbers share."""

import decimal
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import DIGITS, Problem, Symbols, Task

NUMBER = r"[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+"
"""A whole number, with or without commas between its thousands."""
EXACT = decimal.Context(decimal.MAX_PREC, Emax=decimal.MAX_EMAX)
"""NumericTask at any length. Python refuses to write an `int` of more than 4,300 digits."""
_DRAWN_AT_ONCE = 256


def values(problem: Problem) -> list[decimal.Decimal]:
    return [decimal.Decimal("".join(operand)) for operand in problem.operands]


def number(digits: Iterable[str]) -> Symbols:
    """Drops leading zeros."""
    return tuple("".join(digits).lstrip("0") or "0")


def zero_padded(digits: Symbols, width: int) -> Symbols:
    return ("0",) * (width - len(digits)) + digits


class NumericTask(Task):
    """An operation on two whole numbers. It needs `solve`, `apply` and `answer_digits`."""

    operand_count = 2
    writes_numbers = True
    has_lattice = True
    other_signs: ClassVar[Symbols] = ()
    """What people write for `sign`."""

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        return Problem(tuple(self._repetitive(rng, n, alpha, int(n > 1)) for n in lengths))

    def sample(self, rng: np.random.RandomState, shortest: int, longest: int) -> Problem:
        operands: list[Symbols] = []
        while len(operands) < 2:
            operand = number(DIGITS[digit] for digit in rng.randint(10, size=longest))
            if len(operand) >= shortest:
                operands.append(operand)
        return Problem(tuple(operands))

    def samples(self, rng: np.random.RandomState, shortest: int, longest: int) -> Iterator[Problem]:
        """The same problems as `sample` gives, with the digits of many drawn at once."""
        if type(self).sample is not NumericTask.sample:
            return super().samples(rng, shortest, longest)
        blocks = (rng.randint(10, size=(_DRAWN_AT_ONCE, longest)) for _ in itertools.count())
        rows = (row for block in blocks for row in np.array(DIGITS)[block].tolist())
        operands = (x for x in map(number, rows) if len(x) >= shortest)
        return map(Problem, zip(operands, operands, strict=False))

    def count(self, shortest: int, longest: int) -> int:
        too_short = 10 ** (shortest - 1) if shortest > 1 else 0
        return (10**longest - too_short) ** 2

    def read_problem(self, text: str) -> Problem:
        sign = "|".join(map(re.escape, (self.sign, *self.other_signs)))
        match = re.fullmatch(rf"\s*({NUMBER})\s*(?:{sign})\s*({NUMBER})\s*(?:=\s*)?", text)
        if match is None:
            raise InputError(
                f"Cannot read {quoted(text)} as a problem of this task: "
                f"write two whole numbers, as in 349{self.sign}705."
            )
        return Problem(tuple(number(operand.replace(",", "")) for operand in match.groups()))

    def write_answer(self, answer: Symbols) -> str:
        return "".join(answer)
