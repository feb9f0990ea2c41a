"""Accuracy against length, with the settings overlaid and a band over their seeds."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.plots.groups import THIN
from arith_jax.plots.panels import MAX_CURVES, Panel
from arith_jax.plots.ranking import Ranked, alpha_of, ranked, title_of
from arith_jax.plots.style import COLOURS, MARKERS, as_shares, as_text

_MAX_AXES = 4
_MAX_TICKS = 12
_DASHES = "-", "--", "-.", ":"


def length_figures(panels: Sequence[Panel]) -> Iterator[Figure]:
    """A name keeps its look in all panels of a figure, as far as there are enough looks."""
    parts = [
        (panel, rows[start : start + MAX_CURVES])
        for panel in panels
        for rows in [ranked(panel)]
        for start in range(0, len(rows), MAX_CURVES)
    ]
    for start in range(0, len(parts), _MAX_AXES):
        yield _figure(parts[start : start + _MAX_AXES])


def _figure(parts: Sequence[tuple[Panel, list[Ranked]]]) -> Figure:
    heights = [max(2.0, 0.2 * len(rows) + 0.6) for _, rows in parts]
    figure = Figure(figsize=(9, sum(heights) + 1.1), layout="constrained")
    all_axes = figure.subplots(len(parts), squeeze=False, height_ratios=heights)[:, 0]
    names = list(dict.fromkeys(row.name for _, rows in parts for row in rows))
    thin = False
    for axes, (panel, rows) in zip(all_axes, parts, strict=True):
        order = names if len(names) <= MAX_CURVES else [row.name for row in rows]
        lines = [_draw(axes, row, order.index(row.name)) for row in rows]
        noted = (row.name + row.setting.fit_note + row.setting.truth_note for row in rows)
        labels = [as_text(textwrap.fill(label, 60)) for label in noted]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        axes.legend(lines, labels, frameon=False, fontsize=8, handlelength=4, **place)
        thin |= _mark_thin(axes, rows, alpha_of(panel))
        _scale(axes, rows)
        axes.set_title(as_text(textwrap.fill(title_of(panel), 80)), size=10)
        axes.set(xlabel="length (log scale)", ylabel="exact match")
    figure.suptitle("Accuracy against length")
    notes = "Line: the mean of the seeds that fit. Band: from their least to their greatest. "
    notes += "Grey: the training range." + f"\nx: under {THIN} different problems." * thin
    if any(row.setting.self_trained for _, rows in parts for row in rows):
        notes += "\nFilled markers: lengths that the rounds trained on."
    figure.supxlabel(notes, size=9)
    return figure


def _draw(axes: Axes, row: Ranked, index: int) -> Any:
    """Each curve has a marker of its own, so that it can be told apart without its colour."""
    colour, lengths = COLOURS[index % len(COLOURS)], list(row.shares)
    least, most = ([f(x) for x in row.shares.values()] for f in (min, max))
    axes.fill_between(lengths, least, most, color=colour, alpha=0.15, linewidth=0)
    look: dict[str, Any] = {"ls": _DASHES[index % len(_DASHES)], "marker": MARKERS[index]}
    if not lengths:
        look = {"ls": "none"}
    means = list(row.means.values())
    if trained := sorted(row.setting.self_trained.intersection(lengths)):
        axes.scatter(trained, [row.means[x] for x in trained], 49, colour, marker=MARKERS[index])
    return axes.plot(lengths, means, c=colour, lw=1.5, ms=7, mfc="none", **look)[0]


def _mark_thin(axes: Axes, rows: Sequence[Ranked], alpha: float) -> bool:
    points = {x for row in rows for x in row.means.items() if row.setting.is_thin(x[0], alpha)}
    for point in points:
        axes.plot(*point, "kx", ms=11, mew=0.8)
    return bool(points)


def _scale(axes: Axes, rows: Sequence[Ranked]) -> None:
    cells = (cell for row in rows for run in row.setting.runs for cell in run["cells"])
    lengths = sorted({cell["length"] for cell in cells})
    trained = {row.setting["data.digits"] for row in rows}
    for digits in trained:
        axes.axvspan(0.5, digits, color="0.5", alpha=0.2 / len(trained), linewidth=0)
    axes.set_xscale("log")
    axes.set_xlim(min(*lengths, *trained) * 0.85, max(*lengths, *trained) * 1.1)
    # Labels that would touch are left out.
    gap = math.pow(max(lengths) / min(lengths), 1 / _MAX_TICKS / 1.2)
    ticks = lengths[:1]
    for length in lengths[1:]:
        if length >= ticks[-1] * gap:
            ticks.append(length)
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    as_shares(axes)
