"""Which problems training starts with: short ones, or sparse ones."""

import re
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Problem

_ODDS_FOR_A_ZERO = 3.0


class Curriculum:
    """Limits the lengths by step.

    `2:500,4:1500` allows 2 until step 500, 4 until 1,500, then all.
    """

    def __init__(self, options: ConfigDict) -> None:
        text = options.curriculum
        stages = [
            re.fullmatch(r" *([0-9]{1,4}):([0-9]{1,10}) *", x) for x in text.split(",") if text
        ]
        self.lengths = [*(int(x[1]) for x in stages if x), options.digits]
        self._ends = [int(x[2]) for x in stages if x]
        rising = all(min(np.diff([0, *x]), default=1) > 0 for x in (self.lengths, self._ends))
        if not (all(stages) and rising):
            raise InputError(
                "data.curriculum takes stages LENGTH:UNTIL_STEP, such as 2:500,4:1500, in which "
                f"both rise and the lengths stay below data.digits. It is {quoted(text)}."
            )

    def lengths_at(self, steps_N: np.ndarray) -> np.ndarray:
        return np.array(self.lengths)[np.searchsorted(self._ends, steps_N, side="right")]


def sparse_odds(problems: Sequence[Problem]) -> np.ndarray:
    """Returns how likely each problem is in a sparse step, compared with the likeliest.

    A zero takes terms out of a sum or a product, so a model can learn the others one at a time.
    """
    nonzero_N = np.array([sum(len(x) - x.count("0") for x in p.operands) for p in problems])
    return _ODDS_FOR_A_ZERO ** (nonzero_N.min() - nonzero_N)
