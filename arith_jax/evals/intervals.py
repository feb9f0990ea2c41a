"""A share's uncertainty."""

import math
import statistics

_Z = statistics.NormalDist().inv_cdf(0.975)


def wilson_interval(hits: int, trials: int, distinct: int | None = None) -> tuple[float, float]:
    """The 95% Wilson score interval. A problem that came up again adds no evidence."""
    share, n = hits / trials, min(distinct or trials, trials)
    centre, scale = share + _Z**2 / (2 * n), 1 + _Z**2 / n
    half = _Z * math.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2))
    return (centre - half) / scale if hits else 0.0, (centre + half) / scale if share < 1 else 1.0
