"""Other people's results on length, with the bars that we set before running them."""

from collections.abc import Iterator

from analysis.claim import Claim, span
from analysis.common import swept
from analysis.length_tables import REPRODUCED

_FAR = 110, 120, 130, 140, 150
_CHO = "30 to 200 digits"
# The result, the claim, the paper's figure, the lengths and the bar.
_ROWS = [
    ("coupled_add", "Cho: coupling adds twice its training length", _CHO, [40], 0.9),
    ("coupled_add", "Cho: coupling adds three times its training length", _CHO, [60], 0.95),
    ("majority", "Huang: majority holds at three times the length", "99.96%", _FAR, 0.99),
    ("unique_copy", "Huang: unique copy holds at three times the length", "98.7%", _FAR, 0.95),
    ("abacus", "McLeish: a looped abacus adds twice its length", "20 to 100 digits", [20], 0.95),
]


def claims() -> Iterator[Claim]:
    for name, claim, paper, lengths, bar in _ROWS:
        (setting,) = swept(f"reproduced/{name}")
        by_length = (setting.fitted.accuracies(length, 0.1) for length in lengths)
        shares = [sum(seed) / len(seed) for seed in zip(*by_length, strict=True)]
        where = " to ".join(map(str, dict.fromkeys((lengths[0], lengths[-1]))))
        yield Claim(
            claim,
            paper,
            f"sweep --config={REPRODUCED[name][0]}",
            f"{span(shares)} at {where} (bar: {bar:.0%})",
            [share >= bar for share in shares],
            "length.md#other-peoples-results",
            [setting],
        )
