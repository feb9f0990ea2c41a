"""Multiplication."""

import functools
import operator
from typing import Any

from arith_jax.tasks.numeric import NumericTask


class Multiply(NumericTask):
    """a times b."""

    sign = "*"
    other_signs = "x", "X", "\N{MULTIPLICATION SIGN}", "times"
    works_on_arrays = True

    def operate(self, *operands: Any) -> Any:
        return functools.reduce(operator.mul, operands)
