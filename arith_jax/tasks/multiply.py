"""Multiplication."""

import numpy as np

from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.numeric import EXACT, NumericTask, values


class Multiply(NumericTask):
    """a times b."""

    sign = "*"
    other_signs = "x", "X", "\N{MULTIPLICATION SIGN}", "times"

    def solve(self, problem: Problem) -> Symbols:
        return tuple(str(EXACT.multiply(*values(problem))))

    def apply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a * b

    def answer_digits(self, operand_digits: int) -> int:
        return 2 * operand_digits
