"""Shares as text, for figures, tables and messages."""


def percent(share: float | None) -> str:
    """Never rounds a share up to all or down to none."""
    if share is None:
        return "n/a"
    text = f"{share:.2%}"
    if 0 < share < 1:
        return {"100.00%": ">99.99%", "0.00%": "<0.01%"}.get(text, text)
    return f"{share:.0%}"


def whole_percent(share: float) -> str:
    """Without the sign. Only a perfect score reads 100."""
    return str(min(round(100 * share), 99 + (share == 1)))
