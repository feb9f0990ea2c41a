"""Counts exact matches for the evaluators, and gives confidence intervals for their shares."""

import collections
import dataclasses
import math
from typing import Any

from arith_jax.inference.completion import Completion

_Z = 1.959963984540054
"""The normal distribution's quantile at 97.5%."""


@dataclasses.dataclass
class Count:
    """Counts scored problems, correct outputs, unanswered problems and problems seen in training.

    A problem may be left out of the score because of the problem itself, or because its request to
    an endpoint got no reply. It is never left out because of what the model wrote.
    """

    scored: int = 0
    correct: int = 0
    unanswered: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """The problems for which an endpoint gave no reply to score, by cause."""
    known_in_training: int = 0
    correct_in_training: int = 0
    maybe_in_training: int = 0
    """The number of scored problems for which it is unknown whether the model trained on them."""

    def add(self, done: Completion, in_training: bool | None) -> None:
        if not done.answered:
            self.unanswered[str(done.cut_off)] += 1
            return
        self.scored += 1
        self.correct += done.correct
        self.known_in_training += in_training is True
        self.correct_in_training += in_training is True and done.correct
        self.maybe_in_training += in_training is None

    def share(self, count: int) -> float | None:
        """Returns `count` divided by the number of scored problems, or None if none was scored."""
        return count / self.scored if self.scored else None

    @property
    def in_training(self) -> int | None:
        """Returns how many scored problems training had, or None if that is unknown for any."""
        return None if self.maybe_in_training else self.known_in_training

    def as_result(self, scored: str = "scored") -> dict[str, Any]:
        """Returns the counts and the accuracy as a dict, under the keys that results use.

        `scored` is the key under which to put the number of scored problems.
        """
        return {
            scored: self.scored,
            "correct": self.correct,
            "accuracy": self.share(self.correct),
            "in_training": self.in_training,
            "maybe_in_training": self.maybe_in_training,
            **({"unanswered": dict(self.unanswered)} if self.unanswered else {}),
        }


def wilson_interval(hits: int, trials: int, distinct: int | None = None) -> tuple[float, float]:
    """Returns the 95% Wilson score interval for `hits` successes in `trials` trials.

    A repeated problem adds no evidence, so the sample size is capped at `distinct`, the number of
    different problems, if that is given.
    """
    share, n = hits / trials, min(distinct or trials, trials)
    scale = 2 * (n + _Z**2)
    centre = (2 * n * share + _Z**2) / scale
    half = _Z / scale * math.sqrt(4 * n * share * (1 - share) + _Z**2)
    return centre - half if hits else 0.0, centre + half if share < 1 else 1.0
