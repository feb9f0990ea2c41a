"""Ranks a panel's settings by their accuracy beyond the training length.

One `Ranking` feeds the Markdown, the LaTeX, the page and the figure, so all show the same marks.
"""

import dataclasses
import functools
import statistics
from collections.abc import Iterable, Mapping, Sequence

from arith_jax.comparison.panels import Panel
from arith_jax.comparison.rows import Checkpoint, Score
from arith_jax.comparison.settings import Setting
from arith_jax.comparison.spread import differ
from arith_jax.storage.scores import Exposure
from arith_jax.tasks.base import UNIFORM_ALPHA


@dataclasses.dataclass(frozen=True, eq=False)
class Ranked:
    """Holds one row: the scores of a setting's seeds that fit, or else of its other seeds."""

    name: str
    setting: Setting
    """The whole setting."""
    seeds: Setting
    """The part of the setting that this row scores."""
    alpha: float
    compared: frozenset[int]
    """The lengths on which the panel's settings are compared."""

    @property
    def fit(self) -> bool:
        """Tells whether the row has the seeds that fit."""
        return self.seeds is self.setting.fitted

    @property
    def ranks(self) -> bool:
        """Tells whether the row takes part in the ranking."""
        return self.fit and self.setting.ranks

    @property
    def cells(self) -> Mapping[int, Sequence[Score]]:
        """Maps each scored length, from the shortest, to the scores of the row's seeds."""
        return self.seeds.cells.get(self.alpha, {})

    @functools.cached_property
    def shares(self) -> dict[int, list[float]]:
        """Maps each length at which a problem was answered to the seeds' exact match."""
        found = {n: [x.accuracy for x in cells if x.scored] for n, cells in self.cells.items()}
        return {length: shares for length, shares in found.items() if shares}

    @functools.cached_property
    def means(self) -> dict[int, float]:
        """Maps each length of `shares` to the mean over the seeds."""
        return {length: statistics.fmean(seeds) for length, seeds in self.shares.items()}

    @functools.cached_property
    def beyond(self) -> list[float]:
        """Returns each seed's mean over the compared lengths."""
        means = (self.mean_of(run.cells) for run in self.seeds.runs)
        return [mean for mean in means if mean is not None]

    def mean_of(self, cells: Iterable[Score]) -> float | None:
        """Returns one checkpoint's mean over the compared lengths, if it has any of them."""
        wanted = (x for x in cells if x.alpha == self.alpha and x.length in self.compared)
        shares = [cell.accuracy for cell in wanted if cell.scored]
        return statistics.fmean(shares) if shares else None

    @property
    def compared_cells(self) -> list[Score]:
        """Returns the scores behind `beyond`."""
        return [x for n, cells in self.cells.items() if n in self.compared for x in cells]

    @property
    def mean_beyond(self) -> float:
        """Returns the mean over the seeds and the compared lengths, or -1 if there are none."""
        return round(statistics.fmean(self.beyond or [-1]), 12)

    @functools.cached_property
    def scored_seeds(self) -> int:
        """Returns how many of the row's seeds have any score at this alpha."""
        return sum(any(x.alpha == self.alpha for x in run.cells) for run in self.seeds.runs)

    @property
    def reach(self) -> int | None:
        """Returns the longest length whose mean meets the threshold.

        Every scored seed must have that length, with no problem left out.
        """
        for length in reversed(self.means):
            cells = self.cells[length]
            whole = len(cells) == self.scored_seeds and not any(x.unanswered for x in cells)
            if whole and round(self.means[length], 9) >= self.seeds.threshold:
                return length
        return None

    @functools.cached_property
    def exposure(self) -> Exposure:
        """Returns the most that any of the row's seeds has met."""
        return widest(run.shown for run in self.seeds.runs)

    def has_met(self, length: int) -> bool:
        """Tells whether priming, rounds or first weights took training as far as this length."""
        return self.exposure.training_length < length <= self.exposure.longest_trained

    def over_time(self) -> list[dict[int, float]]:
        """Returns each seed's mean beyond the training length, by step.

        A checkpoint is left out unless it has been scored on all the compared lengths.
        """
        return [
            {
                step: mean
                for step, checkpoint in sorted(run.checkpoints.items())
                if self.compared <= {x.length for x in checkpoint.cells if x.alpha == self.alpha}
                and (mean := self.mean_of(checkpoint.cells)) is not None
            }
            for run in self.seeds.runs
        ]


@dataclasses.dataclass(frozen=True, eq=False)
class Ranking:
    """Holds the rows of one panel at one repetition level."""

    panel: Panel
    alpha: float
    title: str
    compared: Sequence[int]
    """The lengths beyond training on which the settings are compared."""
    rows: Sequence[Ranked]
    """The rows that rank come first, from the best."""

    @property
    def main_rows(self) -> list[Ranked]:
        """Returns one row for each setting: that of its seeds that fit, if it has one."""
        first = {row.name: row for row in reversed(self.rows)}
        return [row for row in self.rows if first[row.name] is row]

    @functools.cached_property
    def bold(self) -> list[Ranked]:
        """Returns the best row, and each row that its seeds cannot tell from the best.

        A row with problems left out takes no part. A row of one seed cannot be tested, so it is
        never bold, and if it has the best mean then no row is.
        """
        contending = (x for x in self.rows if x.ranks and x.beyond)
        rows = [x for x in contending if not any(cell.unanswered for cell in x.compared_cells)]
        best = max(rows, key=lambda x: (x.mean_beyond, len(x.beyond)), default=None)
        if best is None or len(best.beyond) < 2:
            return []
        return [x for x in rows if len(x.beyond) > 1 and not differ(x.beyond, best.beyond)]


def rankings(panel: Panel) -> list[Ranking]:
    """Returns a ranking for each alpha that was scored, and first for those that were trained on.

    A panel without scores gets one only if a seed has failed, so that the failure shows.
    """
    settings = panel.lines.values()
    trained = {run["data.alpha"] for setting in settings for run in setting.runs}
    alphas = {alpha for setting in settings for alpha in setting.cells if alpha is not None}
    alphas = alphas or {run["data.alpha"] for x in settings if x.failed for run in x.runs}
    named = alphas | trained != {UNIFORM_ALPHA}
    return [
        _ranking(panel, alpha, ", ".join(filter(None, [panel.title, f"alpha = {alpha:g}" * named])))
        for alpha in sorted(alphas, key=lambda x: (x not in trained, x))
    ]


def _ranking(panel: Panel, alpha: float, title: str) -> Ranking:
    compared, rows = _lengths_beyond(panel, alpha), []
    for name, setting in panel.lines.items():
        parts = [x for x in (setting.fitted, setting.unfitted) if alpha in x.cells]
        for seeds in parts or [setting.unfitted] * bool(setting.failed and not setting.cells):
            rows.append(Ranked(name, setting, seeds, alpha, frozenset(compared)))

    def order(row: Ranked) -> tuple[bool, bool, float, float]:
        overall = statistics.fmean(row.means.values() or [-1])
        return not row.ranks, not row.fit, -row.mean_beyond, -round(overall, 12)

    return Ranking(panel, alpha, title, compared, sorted(rows, key=order))


def _lengths_beyond(panel: Panel, alpha: float) -> list[int]:
    """Returns the lengths that every run was scored on, past all that any weights have met.

    If priming or rounds leave no such length, it returns those past the training range, and the
    tables mark them. A run with no score past that limit does not narrow the lengths.
    """
    runs = [run for setting in panel.lines.values() for run in setting.runs]
    scored = [{x.length for x in run.cells if x.alpha == alpha} for run in runs]
    trained, met, _ = widest(run.shown for run in runs)
    for limit in (max(met, trained), trained):
        longer = list(filter(None, ({x for x in lengths if x > limit} for lengths in scored)))
        if longer and (shared := set.intersection(*longer)):
            return sorted(shared)
    return []


def widest(checkpoints: Iterable[Checkpoint | None]) -> Exposure:
    """Returns the most that any of these checkpoints has met."""
    exposures = [x.exposure for x in checkpoints if x] or [Exposure(0, 0, False)]
    return Exposure(*map(max, zip(*exposures, strict=True)))
