"""Subtraction."""

import functools
import operator
from typing import Any

from arith_jax.tasks.numeric import NumericTask


class Subtract(NumericTask):
    """a - b, which may be negative."""

    sign = "-"
    other_signs = "\N{MINUS SIGN}", "minus"
    works_on_arrays = True

    def operate(self, *operands: Any) -> Any:
        return functools.reduce(operator.sub, operands)
