"""Learning curves, with a thin line for every seed."""

import statistics
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.plots.groups import Setting, Summary, did_fit, labelled
from arith_jax.plots.panels import MAX_LINES, Panel, panels_of
from arith_jax.plots.style import COLOURS, MARKERS, as_shares, as_text, grid

_MAX_AXES = 20
_LEGEND_LETTERS = 30
_LETTERS_AN_INCH = 14
_METRICS = {
    "loss": ("Training loss", "loss (log scale)"),
    "id_accuracy": ("Accuracy on the test split", "exact match"),
    "rule_agreement": ("Agreement with the rule on the OOD split", "share of problems"),
}
_SPLITS = {
    "train_accuracy": "train correct",
    "id_accuracy": "test correct",
    "ood_accuracy": "OOD correct",
    "rule_agreement": "OOD follows the rule",
}


class _Curve(NamedTuple):
    points: Callable[[Summary], Mapping[int, float]]
    title: str
    y_label: str
    on_log_scale: bool = False


def learning_figures(settings: Sequence[Setting], metric: str) -> Iterator[Figure]:
    curve = _Curve(lambda run: _by_step(run, metric), *_METRICS[metric], metric == "loss")
    return _figures(settings, curve)


def split_figures(settings: Sequence[Setting]) -> Iterator[Figure]:
    """Figure 1 of Xu et al., for each setting that has a rule."""

    def line(setting: Setting, metric: str) -> Setting:
        return Setting([{**run, "points": _by_step(run, metric)} for run in setting.runs])

    ruled = [x for x in settings if any(_by_step(run, "rule_agreement") for run in x.runs)]
    panels = [
        Panel(name, {title: line(setting, metric) for metric, title in _SPLITS.items()})
        for name, setting in labelled(ruled).items()
    ]
    curve = _Curve(lambda run: run["points"], "Accuracy on each split", "share of problems")
    for start in range(0, len(panels), _MAX_AXES):
        yield _figure("", panels[start : start + _MAX_AXES], curve)


def _by_step(run: Summary, metric: str) -> dict[int, float]:
    return {row["step"]: row[metric] for row in run["metrics"] if row.get(metric) is not None}


def _figures(settings: Sequence[Setting], curve: _Curve) -> Iterator[Figure]:
    """Panels share a figure. One with too many lines gets its own, with an axes for each line."""
    drawn = [setting for setting in settings if any(map(curve.points, setting.runs))]
    panels = panels_of(drawn) if drawn else []
    shared = [panel for panel in panels if len(panel.lines) <= MAX_LINES]
    pages = [("", shared)] + [
        (panel.title, [Panel(name, {"": setting}) for name, setting in panel.lines.items()])
        for panel in panels
        if len(panel.lines) > MAX_LINES
    ]
    for title, page in pages:
        for start in range(0, len(page), _MAX_AXES):
            yield _figure(title, page[start : start + _MAX_AXES], curve)


def _figure(title: str, panels: Sequence[Panel], curve: _Curve) -> Figure:
    figure, all_axes = grid(len(panels), 5, (2.3, 1.9) if len(panels) > 3 else (3.2, 2.6))
    names = list(dict.fromkeys(name for panel in panels for name in panel.lines))
    one_legend = len(names) <= MAX_LINES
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
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        if curve.on_log_scale:
            axes.set_yscale("log")
        else:
            as_shares(axes)
        axes.set_title(as_text(textwrap.fill(panel.title, 30)), size=9)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    if one_legend and any(names):
        labels = [textwrap.fill(name, _LEGEND_LETTERS) for name in legend]
        letters = min(max(map(len, legend)), _LEGEND_LETTERS) + 10
        figure.set_figwidth(figure.get_figwidth() + letters / _LETTERS_AN_INCH)
        figure.legend(
            legend.values(), labels, loc="outside right center", frameon=False, fontsize=9
        )
    figure.suptitle(as_text(f"{curve.title}: {title}" if title else curve.title))
    unfit = any(setting.fit_note for panel in panels for setting in panel.lines.values())
    x_label = "step; thin lines: each seed; thick: their mean"
    x_label += "; dotted: did not fit, and not in the mean" * unfit
    figure.supxlabel(textwrap.fill(x_label, int(figure.get_figwidth() * _LETTERS_AN_INCH)), size=10)
    figure.supylabel(curve.y_label, size=10)
    return figure


def _draw(axes: Axes, setting: Setting, curve: _Curve, index: int) -> Any:
    for run in setting.runs:
        points, line = curve.points(run), ".-" if did_fit(run) else ".:"
        own = sorted(points)
        axes.plot(own, [points[x] for x in own], line, c=COLOURS[index], lw=0.8, ms=3, alpha=0.7)
    seeds = [curve.points(run) for run in setting.fitted.runs]
    places = sorted({x for points in seeds for x in points})
    means = [statistics.fmean(points[x] for points in seeds if x in points) for x in places]
    size = 8 - 0.8 * index  # Hollow markers of falling size stay visible where lines coincide.
    style: dict[str, Any] = {"marker": MARKERS[index], "markevery": 1 + len(places) // 15}
    return axes.plot(places, means, c=COLOURS[index], lw=1.8, ms=size, mfc="none", **style)[0]
