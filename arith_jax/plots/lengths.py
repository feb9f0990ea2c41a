"""Draws accuracy against length, with the settings overlaid and a band over their seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.comparison.ranking import Ranked, Ranking
from arith_jax.comparison.rows import THIN
from arith_jax.plots.overlay import add_band, add_legend, in_parts, legend_label, overlay
from arith_jax.plots.style import COLUMN, as_shares, as_text, captioned, is_wide, look, styled

_MAX_TICKS = 8


@styled
def length_figure(*rankings: Ranking) -> Figure:
    """Draws a column for each ranking, with its settings in the order of their rank."""
    all_rows = [[row for row in ranking.main_rows if row.shares] for ranking in rankings]
    figure, columns = overlay([list(map(legend_label, rows)) for rows in all_rows])
    thin = False
    for ranking, rows, column in zip(rankings, all_rows, columns, strict=True):
        for axes, part in zip(column, in_parts(rows), strict=True):
            for row in rows:
                if row.ranks and row not in part:
                    axes.plot(list(row.shares), list(row.means.values()), c="0.82", lw=0.5)
            lines = [_draw(axes, row, look(ranking.panel.looks[row.name])) for row in part]
            banded = any(row.ranks and row.scored_seeds > 1 for row in part)
            add_legend(axes, lines, list(map(legend_label, part)), banded)
            thin |= _mark_thin(axes, part)
            _scale(axes, rows)
            axes.label_outer()
        if len(rankings) > 1:
            column[0].get_figure().suptitle(as_text(ranking.title, 0.8 * COLUMN), size=8)  # type: ignore[union-attr]
    rows = [row for rows in all_rows for row in rows]
    notes = {
        "Line: the mean of the seeds that fit. Band: one standard deviation either side.": True,
        "Shaded: the training range.": True,
        "Grey lines: the other settings.": any(len(column) > 1 for column in columns),
        "(2 of 3): two seeds fit, of three that ended.": any(x.setting.fit_note for x in rows),
        "‡ and faint: not ranked, as no more than half fit.": any(not x.ranks for x in rows),
        f"x: under {THIN} different problems, or some left out.": thin,
        "Filled markers: the weights were trained on problems this long.": any(
            any(map(row.has_met, row.shares)) for row in rows
        ),
        "§: also trained elsewhere, on unknown lengths.": any(
            row.exposure.trained_elsewhere for row in rows
        ),
    }
    title = "Accuracy against length" + f": {rankings[0].title}" * (len(rankings) == 1)
    return captioned(figure, title, " ".join(note for note, shown in notes.items() if shown))


def _draw(axes: Axes, row: Ranked, own: dict[str, Any]) -> Any:
    lengths, colour = list(row.shares), own["color"]
    add_band(axes, row.shares, colour, row.ranks)
    if trained := list(filter(row.has_met, lengths)):
        axes.scatter(trained, [row.means[x] for x in trained], 16, colour, marker=own["marker"])
    style: dict[str, Any] = {
        "ms": 4,
        "mfc": "none",
        "mew": 0.7,
        "markevery": 1 + len(lengths) // 16,
    }
    means, alpha = list(row.means.values()), 1 if row.ranks else 0.4
    return axes.plot(lengths, means, alpha=alpha, zorder=3, **style, **own)[0]


def _mark_thin(axes: Axes, rows: Sequence[Ranked]) -> bool:
    """Crosses the points that rest on few problems, and tells whether there are any."""
    points = {
        (length, mean)
        for row in rows
        for length, mean in row.means.items()
        if any(cell.is_thin or cell.unanswered for cell in row.cells[length])
    }
    if points:
        axes.plot(*zip(*points, strict=True), "kx", ms=7, mew=0.5)
    return bool(points)


def _scale(axes: Axes, rows: Sequence[Ranked]) -> None:
    """Shades the training range, and labels the scored lengths that do not crowd each other."""
    lengths = sorted({length for row in rows for length in row.shares})
    trained = {row.exposure.training_length for row in rows}
    for digits in trained:
        axes.axvspan(0.01, digits, color="0.5", alpha=0.2 / len(trained), linewidth=0)
    wide = is_wide(spanned := [*lengths, *trained])
    to_axis, back = (np.log, np.exp) if wide else (float, float)
    low, high = to_axis(min(spanned)), to_axis(max(spanned))
    span = high - low or 10
    axes.set(xscale="log" if wide else "linear", xlabel="length" + " (log scale)" * wide)
    axes.set(xlim=(back(low - span / 20), back(high + span / 20)), ylabel="exact match")
    ticks = lengths[:1]
    for length in lengths[1:]:
        if to_axis(length) - to_axis(ticks[-1]) >= span / _MAX_TICKS / 1.2:
            ticks.append(length)
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    as_shares(axes)
