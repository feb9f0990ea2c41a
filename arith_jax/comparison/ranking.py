"""Ranks a panel's settings by their accuracy beyond the training length."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from arith_jax.comparison.panels import Panel
from arith_jax.comparison.settings import Setting, did_fit


class Ranked(NamedTuple):
    """Holds the scores of a setting's seeds that fit, or else of those that did not."""

    name: str
    setting: Setting
    """The whole setting, with the seeds that fit and those that did not."""
    seeds: Setting
    """The part of the setting that this row scores."""
    shares: dict[int, list[float]]
    """Maps each scored length, from the shortest, to the exact match of each of the row's seeds."""
    beyond: list[float]
    """Each seed's mean over `lengths_beyond`."""

    @property
    def fit(self) -> bool:
        return did_fit(self.seeds.runs[0])

    @property
    def means(self) -> dict[int, float]:
        return {length: statistics.fmean(seeds) for length, seeds in self.shares.items()}

    @property
    def mean_beyond(self) -> float:
        """Returns the mean over seeds and `lengths_beyond`, or -1 if there are none."""
        return statistics.fmean(self.beyond or [-1])

    @property
    def reach(self) -> int | None:
        """Returns the longest length whose mean meets the threshold, of those on every seed."""
        reached = (x for x, mean in self.means.items() if round(mean, 9) >= self.seeds.threshold)
        return max(
            (x for x in reached if len(self.shares[x]) == len(self.seeds.runs)), default=None
        )


def alpha_of(panel: Panel) -> float:
    """Returns the repetition level of uniform digits if it was scored, or else the lowest."""
    cells = (cell for x in panel.lines.values() for run in x.runs for cell in run["cells"])
    alphas = {cell["alpha"] for cell in cells} - {None}
    return 0.1 if 0.1 in alphas else min(alphas, default=0.1)


def title_of(panel: Panel) -> str:
    """Returns the panel's title, with its repetition level unless that is uniform."""
    alpha = alpha_of(panel)
    return ", ".join(filter(None, [panel.title, f"alpha = {alpha:g}" * (alpha != 0.1)]))


def lengths_beyond(panel: Panel) -> list[int]:
    """Returns the lengths on which settings are compared: beyond all training, and on every run.

    A run that has no score beyond the training lengths does not narrow them.
    """
    alpha, settings = alpha_of(panel), panel.lines.values()
    longest = max(setting["data.digits"] for setting in settings)
    scored = (
        {x["length"] for x in run["cells"] if x["alpha"] == alpha and x["length"] > longest}
        for setting in settings
        for run in setting.runs
    )
    return sorted(set.intersection(*(list(filter(None, scored)) or [set()])))


def ranked(panel: Panel) -> list[Ranked]:
    """Returns a row for each setting's seeds that fit, the best first, and then for the others."""
    alpha, longer, rows = alpha_of(panel), lengths_beyond(panel), []
    for name, setting in panel.lines.items():
        for seeds in (setting.fitted, setting.unfitted):
            cells = (cell for run in seeds.runs for cell in run["cells"] if cell["alpha"] == alpha)
            if lengths := sorted({cell["length"] for cell in cells}):
                shares = {x: seeds.accuracies(x, alpha) for x in lengths}
                rows.append(Ranked(name, setting, seeds, shares, _means(seeds, longer, alpha)))
    return sorted(
        rows, key=lambda x: (not x.fit, -x.mean_beyond, -statistics.fmean(x.means.values()))
    )


def _means(seeds: Setting, lengths: Sequence[int], alpha: float) -> list[float]:
    found = ([x for n in lengths for x in Setting([r]).accuracies(n, alpha)] for r in seeds.runs)
    return [statistics.fmean(shares) for shares in found if shares]
