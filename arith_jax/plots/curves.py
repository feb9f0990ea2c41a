"""Draws learning curves, with a thin line for every seed."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.comparison.panels import Panel
from arith_jax.comparison.ranking import Ranked, Ranking
from arith_jax.comparison.rows import RunRow
from arith_jax.comparison.settings import Setting
from arith_jax.plots.overlay import add_band, add_legend, in_parts, legend_label, overlay
from arith_jax.plots.style import (
    COLOURS,
    as_shares,
    as_text,
    captioned,
    grid,
    is_wide,
    look,
    styled,
)

_MAX_ROWS = 4
_METRICS = {
    "mean_loss": ("Training loss", "loss"),
    "id_accuracy": ("Accuracy on the test split", "exact match"),
    "rule_agreement": ("Agreement with the rule on the OOD split", "share of problems"),
}
_SPLITS = {
    "train_accuracy": "train correct",
    "id_accuracy": "test correct",
    "ood_accuracy": "OOD correct",
    "rule_agreement": "OOD follows the rule",
}
_SPLIT_DASHES = "-", "--", "-", ":"


def learning_figures(panels: Sequence[Panel], metric: str) -> Iterator[Figure]:
    """Draws one metric against the step, for each panel that has measured it."""
    for panel in panels:
        if lines := {name: x for name, x in panel.lines.items() if _has(x, metric)}:
            yield _learning_figure(panel, lines, metric)


def split_figures(named: Mapping[str, Setting], columns: int = 1) -> Iterator[Figure]:
    """Draws Figure 1 of Xu et al., for each setting that has a rule."""
    ruled = [(name, x) for name, x in named.items() if _has(x, "rule_agreement")]
    for start in range(0, len(ruled), size := 2 * columns * _MAX_ROWS):
        yield _split_figure(dict(ruled[start : start + size]), columns)


def beyond_figures(rankings: Sequence[Ranking]) -> Iterator[Figure]:
    """Draws accuracy beyond the training length against the step, where checkpoints were scored."""
    for ranking in rankings:
        if rows := [x for x in ranking.main_rows if any(len(y) > 1 for y in x.over_time())]:
            yield _beyond_figure(ranking, rows)


@styled
def _beyond_figure(ranking: Ranking, rows: Sequence[Ranked]) -> Figure:
    figure, (column,) = overlay([list(map(legend_label, rows))])
    for axes, part in zip(column, in_parts(rows), strict=True):
        drawn = []
        for row in part:
            seeds, own = list(filter(None, row.over_time())), look(ranking.panel.looks[row.name])
            steps = sorted(set.intersection(*map(set, seeds)))
            shares = {step: [seed[step] for seed in seeds] for step in steps}
            add_band(axes, shares, own["color"], row.ranks)
            means = list(map(statistics.fmean, shares.values()))
            drawn += axes.plot(steps, means, mfc="none", alpha=1 if row.ranks else 0.4, **own)
        banded = any(row.ranks and row.scored_seeds > 1 for row in part)
        add_legend(axes, drawn, list(map(legend_label, part)), banded)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(3, integer=True))
        axes.set(xlabel="step", ylabel="exact match beyond")
        as_shares(axes)
        axes.label_outer()
    note = (
        "The tables' mean beyond the training length, at each checkpoint that all seeds were "
        "scored on. Line: the mean of the seeds that fit at the end. Band: one standard deviation."
    )
    return captioned(figure, f"Beyond the training length, over time: {ranking.title}", note)


@styled
def _learning_figure(panel: Panel, lines: Mapping[str, Setting], metric: str) -> Figure:
    figure, (column,) = overlay([list(lines)])
    title, label = _METRICS[metric]
    values = (x for y in lines.values() for run in y.runs for x in _points(run, metric).values())
    wide = metric == "mean_loss" and is_wide(values)
    for axes, names in zip(column, in_parts(list(lines)), strict=True):
        drawn = [_draw(axes, lines[name], metric, look(panel.looks[name])) for name in names]
        add_legend(axes, drawn, names)
        axes.set(xlabel="step", ylabel=label + " (log scale)" * wide)
        axes.set_yscale("log" if wide else "linear")
        if metric != "mean_loss":
            as_shares(axes)
        axes.label_outer()
    return captioned(figure, f"{title}: {panel.title}".removesuffix(": "), _note(lines))


@styled
def _split_figure(named: Mapping[str, Setting], columns: int) -> Figure:
    figure, all_axes = grid(len(named), 1.55, 2 if len(named) > columns else 1, columns)
    for axes, (name, setting) in zip(all_axes, named.items(), strict=True):
        drawn = [
            _draw(axes, setting, metric, {"color": colour, "linestyle": dashes})
            for metric, colour, dashes in zip(_SPLITS, COLOURS, _SPLIT_DASHES, strict=False)
        ]
        axes.set(title=as_text(name, 1.4), xlabel="step")
        axes.spines[["top", "right"]].set_visible(False)
        as_shares(axes)
    figure.legend(drawn, _SPLITS.values(), loc="outside lower center", ncols=2 * columns)
    figure.supylabel("share of problems")
    return captioned(figure, "Accuracy on each split", _note(named))


def _note(named: Mapping[str, Setting]) -> str:
    unfit = any(len(x.fitted.runs) < len(x.runs) for x in named.values())
    return "Thin lines: each seed. Thick: the mean of those that fit." + (
        " Thin and dotted: did not fit, or has not ended." * unfit
    )


def _has(setting: Setting, metric: str) -> bool:
    return any(_points(run, metric) for run in setting.runs)


def _points(run: RunRow, metric: str) -> dict[int, float]:
    """Returns a metric by step. A stored row without `mean_loss` gives its one step's loss."""
    keys = ("loss", metric) if metric == "mean_loss" else (metric,)  # The later key wins.
    return {row["step"]: row[x] for x in keys for row in run.metrics if row.get(x) is not None}


def _draw(axes: Axes, setting: Setting, metric: str, own: dict[str, Any]) -> Any:
    for run in setting.runs:
        points, dashes = (
            sorted(_points(run, metric).items()),
            ":" if run not in setting.fitted.runs else "-",
        )
        steps, values = [x for x, _ in points], [y for _, y in points]
        axes.plot(steps, values, f".{dashes}", c=own["color"], lw=0.5, ms=1.2, alpha=0.7)
    seeds = [_points(run, metric) for run in setting.fitted.runs]
    steps = sorted({x for points in seeds for x in points})
    means = [statistics.fmean(points[x] for points in seeds if x in points) for x in steps]
    axes.xaxis.set_major_locator(ticker.MaxNLocator(3, integer=True))
    style: dict[str, Any] = {"ms": 4, "mfc": "none", "mew": 0.7, "markevery": 1 + len(steps) // 10}
    return axes.plot(steps, means, lw=1.2, **style, **own)[0]
