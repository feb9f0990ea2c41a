"""Draws accuracy against length, with the settings overlaid and a band over their seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.comparison.panels import Panel
from arith_jax.comparison.ranking import Ranked, alpha_of, ranked, title_of
from arith_jax.comparison.settings import THIN
from arith_jax.plots.overlay import add_legend, in_parts, overlay
from arith_jax.plots.style import COLUMN, as_shares, as_text, captioned, is_wide, look, styled

_MAX_TICKS = 8
_UNFIT = " ‡"


@styled
def length_figure(*panels: Panel) -> Figure:
    """Draws a column for each panel, with its settings in the order of their rank."""
    all_rows = list(map(_rows, panels))
    figure, columns = overlay([list(map(_label, rows)) for rows in all_rows])
    thin = False
    for panel, rows, column in zip(panels, all_rows, columns, strict=True):
        for axes, part in zip(column, in_parts(rows), strict=True):
            for row in rows:
                if row.fit and row not in part:
                    axes.plot(list(row.shares), list(row.means.values()), c="0.82", lw=0.5)
            lines = [_draw(axes, row, look(panel.looks[row.name])) for row in part]
            add_legend(axes, lines, list(map(_label, part)))
            thin |= _mark_thin(axes, part, alpha_of(panel))
            _scale(axes, rows)
            axes.label_outer()
        if len(panels) > 1:
            column[0].get_figure().suptitle(as_text(title_of(panel), 0.8 * COLUMN), size=8)  # type: ignore[union-attr]
    rows = [row for rows in all_rows for row in rows]
    notes = {
        "Line: the mean of the seeds that fit. Band: their range. Shaded: training.": True,
        "Grey lines: the other settings.": any(len(column) > 1 for column in columns),
        "‡ and faint: no seed fit. (1/3): one of three did.": any(x.setting.fit_note for x in rows),
        f"x: under {THIN} different problems.": thin,
        "Filled markers: lengths that the rounds trained on.": any(
            x.seeds.self_trained for x in rows
        ),
    }
    title = "Accuracy against length" + f": {title_of(panels[0])}" * (len(panels) == 1)
    return captioned(figure, title, " ".join(note for note, shown in notes.items() if shown))


def _rows(panel: Panel) -> list[Ranked]:
    """Returns one row for each setting. Seeds that did not fit stand in only where none did."""
    rows = ranked(panel)
    fitting = {row.name for row in rows if row.fit}
    return [row for row in rows if row.fit or row.name not in fitting]


def _label(row: Ranked) -> str:
    count, total = len(row.seeds.runs), len(row.setting.runs)
    fit = f" ({count}/{total})" * (count < total) if row.fit else _UNFIT
    return row.name + fit + row.setting.truth_note


def _draw(axes: Axes, row: Ranked, own: dict[str, Any]) -> Any:
    lengths, colour = list(row.shares), own["color"]
    least, most = ([f(x) for x in row.shares.values()] for f in (min, max))
    axes.fill_between(lengths, least, most, color=colour, alpha=0.13 * row.fit, linewidth=0)
    if trained := sorted(row.seeds.self_trained.intersection(lengths)):
        axes.scatter(trained, [row.means[x] for x in trained], 16, colour, marker=own["marker"])
    style: dict[str, Any] = {
        "ms": 4,
        "mfc": "none",
        "mew": 0.7,
        "markevery": 1 + len(lengths) // 16,
    }
    means, alpha = list(row.means.values()), 1 if row.fit else 0.4
    return axes.plot(lengths, means, alpha=alpha, zorder=3, **style, **own)[0]


def _mark_thin(axes: Axes, rows: Sequence[Ranked], alpha: float) -> bool:
    points = {x for row in rows for x in row.means.items() if row.seeds.is_thin(x[0], alpha)}
    for point in points:
        axes.plot(*point, "kx", ms=7, mew=0.5)
    return bool(points)


def _scale(axes: Axes, rows: Sequence[Ranked]) -> None:
    """Shades the training range, and labels the scored lengths that do not crowd each other."""
    lengths = sorted({length for row in rows for length in row.shares})
    trained = {row.setting["data.digits"] for row in rows}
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
