"""A panel's settings in order of how far they generalize."""

import statistics
from typing import NamedTuple

from arith_jax.plots.groups import Setting
from arith_jax.plots.panels import Panel

REACHED = 0.95


class Ranked(NamedTuple):
    name: str
    setting: Setting
    shares: dict[int, list[float]]
    """For each length in order, the accuracy of each seed that fit."""

    @property
    def means(self) -> dict[int, float]:
        return {length: statistics.fmean(seeds) for length, seeds in self.shares.items()}

    @property
    def reach(self) -> int | None:
        """Returns the longest length with a mean of 95%, of those scored on every fit seed."""
        seeds = len(self.setting.fitted.runs)
        reached = (x for x, mean in self.means.items() if round(mean, 9) >= REACHED)
        return max((x for x in reached if len(self.shares[x]) == seeds), default=None)


def alpha_of(panel: Panel) -> float:
    """That of uniform digits if it was scored, and otherwise the lowest."""
    cells = (cell for x in panel.lines.values() for run in x.runs for cell in run["cells"])
    alphas = {cell["alpha"] for cell in cells} - {None}
    return 0.1 if 0.1 in alphas else min(alphas, default=0.1)


def title_of(panel: Panel) -> str:
    return f"{panel.title}, alpha = {alpha_of(panel):g}".removeprefix(", ")


def ranked(panel: Panel) -> list[Ranked]:
    """By reach, and then by the mean over lengths. Settings without scores are left out."""
    alpha, rows = alpha_of(panel), []
    for name, setting in panel.lines.items():
        cells = (cell for run in setting.runs for cell in run["cells"] if cell["alpha"] == alpha)
        if lengths := sorted({cell["length"] for cell in cells}):
            shares = {x: seeds for x in lengths if (seeds := setting.fitted.accuracies(x, alpha))}
            rows.append(Ranked(name, setting, shares))
    return sorted(rows, key=lambda row: (-(row.reach or 0), -_overall(row)))


def _overall(row: Ranked) -> float:
    return statistics.fmean(row.means.values()) if row.shares else -1
