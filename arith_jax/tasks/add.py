"""Addition."""

import itertools

import numpy as np

from arith_jax.tasks.arithmetic import DIGITS, Arithmetic, number
from arith_jax.tasks.base import Problem, Symbols


class Add(Arithmetic):
    sign = "+"

    def solve(self, problem: Problem) -> Symbols:
        a, b = problem.operands
        carry, digits = 0, []
        for x, y in itertools.zip_longest(reversed(a), reversed(b), fillvalue="0"):
            carry, digit = divmod(int(x) + int(y) + carry, 10)
            digits.append(DIGITS[digit])
        return number([DIGITS[carry], *reversed(digits)])

    def apply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a + b

    def answer_digits(self, operand_digits: int) -> int:
        return operand_digits + 1
