"""The spread of a figure over seeds, and whether the seeds can tell two settings apart."""

import math
import statistics
from collections.abc import Sequence

LEVEL = 0.05
"""The level of Welch's t-test."""


def deviation(shares: Sequence[float]) -> float:
    """Returns the sample standard deviation, or 0 for one seed. Tables and bands both show it."""
    mean = statistics.fmean(shares)
    return math.sqrt(math.fsum((x - mean) ** 2 for x in shares) / max(len(shares) - 1, 1))


def differ(first: Sequence[float], second: Sequence[float]) -> bool:
    """Tells whether Welch's two-sided t-test finds different means. Each side needs two seeds.

    Where neither side varies, the means differ unless they are equal.
    """
    from scipy import special  # Slow to import.

    sides = [[round(x, 12) for x in side] for side in (first, second)]  # Rounding is no spread.
    gap = abs(statistics.mean(sides[0]) - statistics.mean(sides[1]))
    errors = [statistics.variance(side) / len(side) for side in sides]
    if not any(errors):
        return gap > 0
    freedom = sum(errors) ** 2 / sum(
        x**2 / (len(y) - 1) for x, y in zip(errors, sides, strict=True)
    )
    return bool(2 * special.stdtr(freedom, -gap / math.sqrt(sum(errors))) < LEVEL)
