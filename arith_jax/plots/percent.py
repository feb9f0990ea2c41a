"""Shares as text, for figures, tables and messages."""


def percent(share: float | None) -> str:
    """Writes a share in percent, and never rounds it up to all or down to none."""
    if share is None:
        return "n/a"
    text = f"{share:.2%}"
    if 0 < share < 1:
        return {"100.00%": ">99.99%", "0.00%": "<0.01%"}.get(text, text)
    return f"{share:.0%}"


def whole_percent(share: float) -> str:
    """Returns a whole percentage without its sign, but adds decimals in place of a false 100."""
    texts = (f"{100 * share:.{places}f}" for places in range(3))
    return next((text for text in texts if float(text) < 100 or share == 1), ">99.99")
