"""A share's uncertainty."""


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval."""
    from scipy import stats  # Slow to import, and only samples need it.

    interval = stats.binomtest(hits, trials).proportion_ci(0.95, method="wilson")
    return float(interval.low), float(interval.high)
