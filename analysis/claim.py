"""A row of the claims table. Its verdict follows from checks on the runs that fit."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from analysis.common import finals
from arith_jax.comparison.settings import Setting, grouped
from arith_jax.plots.percent import whole_percent

ALL, NONE = 0.99, 0.01
"""A share counts as all from the first, and as none up to the second."""
_HELPS = 0.1
"""The least gain in mean accuracy that counts as help."""

Shares = Sequence[float]
"""One for each seed that fit."""


class Claim(NamedTuple):
    claim: str
    paper: str
    command: str
    """Or several, one on each line."""
    ours: str = ""
    """Empty if it was not run."""
    checks: Sequence[bool] = ()
    """One for each seed or part that fit."""
    section: str = ""
    """Where the docs show every seed."""
    settings: Sequence[Setting] = ()
    models: str = ""
    """What a claim without settings rests on."""

    @property
    def seeds(self) -> str:
        """Returns how many seeds of each setting fit, and so count in the verdict."""
        counts = [len(x.fitted.runs) for x in self.settings if x.fitted.runs]
        ends = dict.fromkeys(str(end(counts)) for end in (min, max) if counts)
        return " to ".join(ends) or self.models

    @property
    def verdict(self) -> str:
        if not self.checks:
            return "no verdict" if self.ours else "not run"
        verdict = "holds" if all(self.checks) else "partly" if any(self.checks) else "does not hold"
        verdict += ", where it fit" * any(setting.fit_note for setting in self.settings)
        return verdict + ", on one seed" * (self.seeds == "1")


def extent(settings: Iterable[Setting]) -> str:
    """Says on how many problems and lengths a claim about every length was tried."""
    cells = [x for y in settings for run in y.fitted.runs for x in run.cells if x.alpha is not None]
    counts = " to ".join(dict.fromkeys(str(end(x.scored for x in cells)) for end in (min, max)))
    lengths = [f"{x:,}" for x in sorted({x.length for x in cells})]
    return f"{counts} problems each at the lengths {_listed(lengths)}"


def fit_finals(setting: Setting, key: str = "id_accuracy") -> Shares:
    return finals(setting.fitted, key)


def checked(parts: Iterable[Shares], check: Callable[[float], bool]) -> list[bool]:
    """Tells for each part that has seeds whether all of them pass."""
    return [all(map(check, shares)) for shares in parts if shares]


def helps(*pairs: tuple[Shares, Shares]) -> list[bool]:
    """Tells for each pair with seeds on both sides whether the first is better."""
    return [statistics.fmean(x) >= statistics.fmean(y) + _HELPS for x, y in pairs if x and y]


def span(shares: Shares) -> str:
    """Returns the range of these shares in percent."""
    ends = dict.fromkeys(whole_percent(end(shares)) for end in (min, max) if shares)
    return " to ".join(ends) + "%" if shares else "no model learned the training range"


def spans(parts: Mapping[str, Shares]) -> str:
    """Returns each part's range. Parts with the same figures are named together."""
    groups = grouped(parts, lambda name: span(parts[name]))
    return "; ".join(f"{span(parts[names[0]])} for {_listed(names)}" for names in groups)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
