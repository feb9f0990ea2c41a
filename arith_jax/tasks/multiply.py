"""Multiplication."""

import functools
import operator
from typing import Any

import numpy as np

from arith_jax.tasks.base import DIGITS, Problem
from arith_jax.tasks.digits import number
from arith_jax.tasks.numeric import NumericTask


class Multiply(NumericTask):
    """a times b. It also draws the greatest carries, which uniform digits seldom make."""

    sign = "*"
    other_signs = "x", "X", "\N{MULTIPLICATION SIGN}", "times"
    works_on_arrays = True

    def operate(self, *operands: Any) -> Any:
        return functools.reduce(operator.mul, operands)

    def carry_chains(
        self, rng: np.random.RandomState, digits_NxKxW: np.ndarray, lengths_N: np.ndarray
    ) -> np.ndarray | None:
        """Makes half of the digits 8 or 9."""
        if not self.is_plain:
            return None
        shape = digits_NxKxW.shape
        raised = np.where(rng.randint(2, size=shape), rng.randint(8, 10, shape), digits_NxKxW)
        return raised * (np.arange(shape[-1]) < lengths_N[:, None, None])

    def carry_chain(self, rng: np.random.RandomState, length: int) -> Problem | None:
        digits = self.carry_chains(rng, rng.randint(10, size=(1, 2, length)), np.array([length]))
        if digits is None:
            return None
        return Problem(tuple(number(DIGITS[x] for x in operand[::-1]) for operand in digits[0]))
