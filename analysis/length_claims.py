"""Other people's results on length, with the bars that we set before running them."""

from collections.abc import Iterator

from analysis.claim import Claim, span
from analysis.common import swept
from analysis.length_tables import REPRODUCED

_CHO = "From 30 digits to 200, or 6.7 times"
_HUANG = "as a mean over 101 to 150"
# The result, the claim, the paper's figure, the length and the bar.
_ROWS = [
    ("coupled_add", "Cho: coupling adds numbers of twice its training length", _CHO, 40, 0.9),
    (
        "coupled_add",
        "Cho: coupling adds numbers of three times its training length",
        _CHO,
        60,
        0.95,
    ),
    ("majority", "Huang: majority holds at three times the length", f"99.96%, {_HUANG}", 150, 0.99),
    (
        "unique_copy",
        "Huang: unique copy holds at three times the length",
        f"98.7%, {_HUANG}",
        150,
        0.95,
    ),
    ("abacus", "McLeish: a looped abacus adds twice its length", "20 to 100 digits", 20, 0.95),
]


def claims() -> Iterator[Claim]:
    for name, claim, paper, length, bar in _ROWS:
        (setting,) = swept(f"reproduced/{name}")
        shares = setting.fitted.accuracies(length, 0.1)
        yield Claim(
            claim,
            paper,
            f"sweep --config={REPRODUCED[name][0]}",
            f"{span(shares)} at {length} (bar: {bar:.0%})",
            [share >= bar for share in shares],
            "length.md#other-peoples-results",
            [setting],
        )
