"""Accuracy against length, and learning curves, with a thin line for every seed."""

import statistics
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.plots.groups import (
    MOST_LINES,
    THIN,
    Panel,
    Setting,
    Summary,
    did_fit,
    labelled,
    panels_of,
)
from arith_jax.plots.style import COLOURS, MARKERS, as_text, grid

_MOST_AXES = 20
_MOST_TICKS = 8
_LETTERS_AN_INCH = 14
_METRICS = {
    "loss": "training loss",
    "id_accuracy": "exact match on the test split",
    "rule_agreement": "agreement with the rule on the OOD split",
}
_SPLITS = {
    "train_accuracy": "train correct",
    "id_accuracy": "test correct",
    "ood_accuracy": "OOD correct",
    "rule_agreement": "OOD follows the rule",
}


class _Curve(NamedTuple):
    points: Callable[[Summary], Mapping[int, float]]
    x_label: str
    y_label: str
    finish: Callable[[Axes, Sequence[Setting], list[int]], None]


def length_figures(settings: Sequence[Setting]) -> Iterator[Figure]:
    """At the alpha of uniform digits if that was scored, and otherwise at the lowest."""
    cells = (cell for setting in settings for run in setting.runs for cell in run["cells"])
    alphas = {cell["alpha"] for cell in cells} - {None}
    alpha = 0.1 if 0.1 in alphas else min(alphas, default=None)

    def points(run: Summary) -> dict[int, float]:
        return {x["length"]: x["accuracy"] for x in run["cells"] if x["alpha"] == alpha}

    def thin(shown: Sequence[Setting]) -> set[tuple[int, float]]:
        cells = ((x, length) for x in shown for run in x.runs for length in points(run))
        return {(length, x.mean(length, alpha)) for x, length in cells if x.is_thin(length, alpha)}

    def finish(axes: Axes, shown: Sequence[Setting], lengths: list[int]) -> None:
        for point in thin(shown):
            axes.plot(*point, "kx", ms=9, mew=0.8)
        _by_length(axes, shown, lengths)

    note = f"; x: under {THIN} different problems" * bool(thin(settings))
    x_label = f"length, on a log scale (shaded: the training range{note})"
    return _figures(settings, _Curve(points, x_label, f"exact match, alpha = {alpha}", finish))


def learning_figures(settings: Sequence[Setting], metric: str) -> Iterator[Figure]:
    def points(run: Summary) -> dict[int, float]:
        return _by_step(run, metric)

    def finish(axes: Axes, shown: Sequence[Setting], steps: list[int]) -> None:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        if metric == "loss":
            axes.set_yscale("log")
        else:
            _as_shares(axes)

    return _figures(settings, _Curve(points, "step", _METRICS[metric], finish))


def split_figures(settings: Sequence[Setting]) -> Iterator[Figure]:
    """Figure 1 of Xu et al., for each setting that has a rule."""

    def finish(axes: Axes, shown: Sequence[Setting], steps: list[int]) -> None:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        _as_shares(axes)

    def line(setting: Setting, metric: str) -> Setting:
        return Setting([{**run, "points": _by_step(run, metric)} for run in setting.runs])

    ruled = [x for x in settings if any(_by_step(run, "rule_agreement") for run in x.runs)]
    panels = [
        Panel(name, {title: line(setting, metric) for metric, title in _SPLITS.items()})
        for name, setting in labelled(ruled).items()
    ]
    curve = _Curve(lambda run: run["points"], "step", "share of problems", finish)
    for start in range(0, len(panels), _MOST_AXES):
        yield _figure("", panels[start : start + _MOST_AXES], curve)


def _by_step(run: Summary, metric: str) -> dict[int, float]:
    return {row["step"]: row[metric] for row in run["metrics"] if row.get(metric) is not None}


def _as_shares(axes: Axes) -> None:
    axes.set_ylim(-0.04, 1.04)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))


def _by_length(axes: Axes, shown: Sequence[Setting], lengths: list[int]) -> None:
    trained = {setting["data.digits"] for setting in shown}
    for digits in trained:
        axes.axvspan(0.9, digits, color="0.5", alpha=0.2 / len(trained), linewidth=0)
    axes.set_xscale("log")
    axes.set_xlim(min(*lengths, *trained) * 0.7, max(*lengths, *trained) * 1.15)
    # Labels that would touch are left out.
    gap = (max(lengths) / min(lengths)) ** (1 / _MOST_TICKS / 1.5)
    ticks = lengths[:1]
    for length in lengths[1:]:
        if length >= ticks[-1] * gap:
            ticks.append(length)
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    _as_shares(axes)


def _figures(settings: Sequence[Setting], curve: _Curve) -> Iterator[Figure]:
    """Panels share a figure. One with too many lines gets its own, with an axes for each line."""
    drawn = [setting for setting in settings if any(map(curve.points, setting.runs))]
    panels = panels_of(drawn) if drawn else []
    shared = [panel for panel in panels if len(panel.lines) <= MOST_LINES]
    pages = [("", shared)] + [
        (panel.title, [Panel(name, {"": setting}) for name, setting in panel.lines.items()])
        for panel in panels
        if len(panel.lines) > MOST_LINES
    ]
    for title, page in pages:
        for start in range(0, len(page), _MOST_AXES):
            yield _figure(title, page[start : start + _MOST_AXES], curve)


def _figure(title: str, panels: Sequence[Panel], curve: _Curve) -> Figure:
    figure, all_axes = grid(len(panels), 5, (2.3, 1.9) if len(panels) > 3 else (3.2, 2.6))
    names = list(dict.fromkeys(name for panel in panels for name in panel.lines))
    one_legend = len(names) <= MOST_LINES
    legend: dict[str, Any] = {}
    for axes, panel in zip(all_axes, panels, strict=True):
        order = names if one_legend else list(panel.lines)
        own = {
            as_text(name): _draw(axes, setting, curve, order.index(name))
            for name, setting in panel.lines.items()
        }
        legend |= own
        if not one_legend:
            axes.legend(own.values(), own, fontsize=7)
        shown = list(panel.lines.values())
        curve.finish(
            axes, shown, sorted({x for s in shown for r in s.runs for x in curve.points(r)})
        )
        axes.set_title(as_text(textwrap.fill(panel.title, 30)), size=9)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    if one_legend and any(names):
        room = int(figure.get_figwidth() * _LETTERS_AN_INCH)
        figure.legend(
            legend.values(),
            legend,
            loc="outside upper center",
            ncols=max(1, min(4 if len(panels) > 1 else 2, room // (max(map(len, names)) + 6))),
            frameon=False,
        )
    if title:
        figure.suptitle(as_text(title))
    unfit = any(setting.fit_note for panel in panels for setting in panel.lines.values())
    x_label = f"{curve.x_label}; thin lines: each seed; thick: their mean"
    x_label += "; dotted: did not fit, and not in the mean" * unfit
    figure.supxlabel(textwrap.fill(x_label, int(figure.get_figwidth() * _LETTERS_AN_INCH)), size=10)
    figure.supylabel(curve.y_label, size=10)
    return figure


def _draw(axes: Axes, setting: Setting, curve: _Curve, index: int) -> Any:
    for run in setting.runs:
        points, line = dict(sorted(curve.points(run).items())), ".-" if did_fit(run) else ".:"
        axes.plot(points.keys(), points.values(), line, c=COLOURS[index], lw=0.8, ms=3, alpha=0.7)
    seeds = [curve.points(run) for run in setting.fitted.runs]
    places = sorted({x for points in seeds for x in points})
    means = [statistics.fmean(points[x] for points in seeds if x in points) for x in places]
    size = 8 - 0.8 * index  # Hollow markers of falling size stay visible where lines coincide.
    style: dict[str, Any] = {"marker": MARKERS[index], "markevery": 1 + len(places) // 15}
    return axes.plot(places, means, c=COLOURS[index], lw=1.8, ms=size, mfc="none", **style)[0]
