"""What all operations on two whole numbers share."""

import abc
import re
from collections.abc import Iterable, Sequence

import numpy as np

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import DIGITS, Problem, Symbols, Task


def number(digits: Iterable[str]) -> Symbols:
    """Drops leading zeros."""
    return tuple("".join(digits).lstrip("0") or "0")


def zero_padded(digits: Symbols, width: int) -> Symbols:
    return ("0",) * (width - len(digits)) + digits


class Arithmetic(Task):
    operand_count = 2

    @abc.abstractmethod
    def apply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """`solve` on integer arrays, for the lattice. The caller keeps results within the dtype."""

    @abc.abstractmethod
    def answer_digits(self, operand_digits: int) -> int:
        """The length of the longest answer."""

    def draw(self, rng: np.random.RandomState, lengths: Sequence[int], alpha: float) -> Problem:
        return Problem(tuple(self._repetitive(rng, n, alpha, int(n > 1)) for n in lengths))

    def sample(self, rng: np.random.RandomState, shortest: int, longest: int) -> Problem:
        operands: list[Symbols] = []
        while len(operands) < 2:
            operand = number(DIGITS[digit] for digit in rng.randint(10, size=longest))
            if len(operand) >= shortest:
                operands.append(operand)
        return Problem(tuple(operands))

    def count(self, shortest: int, longest: int) -> int:
        too_short = 10 ** (shortest - 1) if shortest > 1 else 0
        return (10**longest - too_short) ** 2

    def read_problem(self, text: str) -> Problem:
        match = re.fullmatch(rf"\s*([0-9]+)\s*{re.escape(self.sign)}\s*([0-9]+)\s*(?:=\s*)?", text)
        if match is None:
            raise InputError(
                f"Cannot read {quoted(text)} as a problem of this task: "
                f"write two whole numbers, as in 349{self.sign}705."
            )
        return Problem(tuple(number(operand) for operand in match.groups()))

    def write_answer(self, answer: Symbols) -> str:
        return "".join(answer)
