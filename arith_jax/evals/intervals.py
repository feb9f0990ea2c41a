"""A share's uncertainty."""

import math

_Z = 1.959963984540054
"""The normal distribution's quantile at 97.5%."""


def wilson_interval(hits: int, trials: int, distinct: int | None = None) -> tuple[float, float]:
    """The 95% Wilson score interval. A problem that came up again adds no evidence."""
    share, n = hits / trials, min(distinct or trials, trials)
    scale = 2 * (n + _Z**2)
    centre = (2 * n * share + _Z**2) / scale
    half = _Z / scale * math.sqrt(4 * n * share * (1 - share) + _Z**2)
    return centre - half if hits else 0.0, centre + half if share < 1 else 1.0
