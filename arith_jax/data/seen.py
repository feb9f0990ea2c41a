"""What a model is known to have been trained on, and what it may have been."""

import math
from typing import NamedTuple

from arith_jax.tasks.base import Problem


class Unrecorded(NamedTuple):
    """Describes training that kept no list of its problems, such as on fresh data."""

    longest: float = math.inf
    """It drew no longer problem. Imported weights have no such limit."""
    held_out: frozenset[Problem] = frozenset()
    """It drew none of these."""


class Seen(NamedTuple):
    """Tells of each problem whether training had it: yes, no, or unknown."""

    problems: frozenset[Problem] = frozenset()
    unrecorded: tuple[Unrecorded, ...] = ()

    def has(self, problem: Problem) -> bool | None:
        """Returns whether training had the problem, or None if that is unknown."""
        if problem in self.problems:
            return True
        possible = (
            problem.length <= x.longest and problem not in x.held_out for x in self.unrecorded
        )
        return None if any(possible) else False


UNKNOWN = Seen(unrecorded=(Unrecorded(),))
"""What can be said of weights that were trained elsewhere."""
