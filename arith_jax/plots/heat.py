"""Heat maps: accuracy by repetition level and length, and attention weights."""

import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from arith_jax.comparison.rows import THIN, Score
from arith_jax.comparison.settings import Setting, grouped
from arith_jax.plots.percent import whole_percent
from arith_jax.plots.style import COLOURS, COLUMN, as_text, captioned, grid, save, styled
from arith_jax.types import AttentionMap, PathLike

MAX_ATTENTION_MAPS = 12
MAX_HEADS = 8
_THIN_NOTE = f" Hatched: under {THIN} different problems, or some left out."
_MAX_ROWS = 7
_MAX_WRITTEN_COLUMNS = 12
_TOKEN_INCHES, _MAP_INCHES, _MAX_INCHES = 0.085, 2.45, 9
"""The room that a token's label needs; the width of a row of maps; the height of all rows."""


def repetition_figures(named: Mapping[str, Setting], columns: int = 1) -> Iterator[Figure]:
    """Draws accuracy by length and repetition, for settings that fit and have several alphas."""
    shown = [(name, x) for name, x in named.items() if len(x.fitted.cells.keys() - {None}) > 1]
    for start in range(0, len(shown), size := columns * _MAX_ROWS):
        yield _repetition_figure(dict(shown[start : start + size]), columns)


@styled
def _repetition_figure(named: Mapping[str, Setting], columns: int) -> Figure:
    figure, all_axes = grid(len(named), 1.15, columns=columns)
    for axes, (name, setting) in zip(all_axes, named.items(), strict=True):
        image = _draw_repetition(axes, setting)
        axes.set_title(as_text(name + setting.fit_note, 2.3))
    percent = ticker.PercentFormatter(1)
    figure.colorbar(image, ax=all_axes, label="exact match", format=percent, aspect=40, pad=0.02)
    figure.supxlabel("length")
    figure.supylabel("repetition level alpha")
    note = "The mean of the seeds that fit." + _THIN_NOTE * any(x.patches for x in all_axes)
    return captioned(figure, "Accuracy by repetition level and length", note)


def _draw_repetition(axes: Axes, setting: Setting) -> AxesImage:
    cells = setting.fitted.cells
    lengths = sorted({length for by_length in cells.values() for length in by_length})
    alphas = sorted(cells, key=lambda x: 2 if x is None else x)
    means = np.array([[setting.mean(length, alpha) for length in lengths] for alpha in alphas])
    _hatch(axes, [[cells[alpha].get(length, ()) for length in lengths] for alpha in alphas])
    return _draw_shares(
        axes, means, lengths, ["carries" if x is None else f"{x:g}" for x in alphas]
    )


def grid_figures(named: Mapping[str, Setting]) -> Iterator[Figure]:
    """Draws each setting's map over both operands' lengths, for each alpha, averaged over seeds.

    The seeds are those that fit, or all if none did.
    """
    for name, setting in named.items():
        runs = setting.fitted.runs or setting.runs
        cells = (x for run in runs if run.shown for x in run.shown.grid if x.alpha is not None)
        for own in grouped(cells, lambda x: x.alpha):
            digits = runs[0]["data.digits"]
            seeds = "the seeds that fit" if setting.fitted.runs else "the seeds, of which none fit"
            trained = digits, runs[0]["data.b_digits"] or digits
            yield _grid_figure(
                own, trained, f": {name}{setting.fit_note}", f"The mean of {seeds}. "
            )


def draw_grid(cells: Sequence[Mapping[str, Any]], trained: tuple[int, int], png: PathLike) -> None:
    """Draws one run's accuracy by the lengths of both operands, from the cells of one alpha."""
    save(_grid_figure([Score.of(cell) for cell in cells], trained), png)


@styled
def _grid_figure(
    cells: Sequence[Score], trained: tuple[int, int], name: str = "", note: str = ""
) -> Figure:
    found = {
        (x[0].length, x[0].b_length or 0): x
        for x in grouped(cells, lambda x: (x.length, x.b_length))
    }
    a, b = (sorted(set(side)) for side in zip(*found, strict=True))
    figure, (axes,) = grid(1, 2.2)
    rows = [[found.get((x, y), []) for x in a] for y in b]
    shares = np.array(
        [
            [statistics.fmean([x.accuracy for x in seeds] or [math.nan]) for seeds in row]
            for row in rows
        ]
    )
    _hatch(axes, rows)
    note += "Framed: the training range." + _THIN_NOTE * bool(axes.patches)
    image = _draw_shares(axes, shares, a, list(map(str, b)))
    sides = (sum(x <= most for x in side) for side, most in zip((a, b), trained, strict=True))
    axes.add_patch(
        Rectangle((-0.5, -0.5), *sides, fill=False, ec=COLOURS[1], lw=1.5, clip_on=False)
    )
    axes.invert_yaxis()
    axes.set(xlabel="length of a", ylabel="length of b")
    figure.colorbar(image, ax=axes, label="exact match", format=ticker.PercentFormatter(1))
    return captioned(figure, f"Accuracy by both lengths, at alpha {cells[0].alpha:g}{name}", note)


def _hatch(axes: Axes, rows: Sequence[Sequence[Sequence[Score]]]) -> None:
    """Hatches each square in which a seed's score rests on few problems."""
    thin = [[any(x.is_thin or x.unanswered for x in seeds) for seeds in row] for row in rows]
    for row, column in np.argwhere(thin):
        corner = column - 0.5, row - 0.5
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, hatch="//", ec="0.6", lw=0))


def _draw_shares(axes: Axes, means: np.ndarray, lengths: list[int], rows: list[str]) -> AxesImage:
    image = axes.imshow(means, "viridis", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    every = math.ceil(len(lengths) / _MAX_WRITTEN_COLUMNS)
    axes.set_xticks(range(len(lengths))[::every], map(str, lengths[::every]))
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0)
    for (row, column), mean in np.ndenumerate(means):
        if every == 1 and not np.isnan(mean):
            text = whole_percent(mean)
            colour = "black" if mean > 0.6 else "white"
            axes.text(
                column, row, text, c=colour, size=5.5, ha="center", va="center", in_layout=False
            )
    return image


@styled
def attention_figure(maps: Sequence[AttentionMap], setting: str) -> Figure:
    """Draws each attention's heads: as few to a row as leaves room for the tokens' labels."""
    maps = maps[:MAX_ATTENTION_MAPS]
    heads, keys = min(len(maps[0].weights_HxQxK), MAX_HEADS), max(len(x.keys) for x in maps)
    across = min(heads, int(_MAP_INCHES / _TOKEN_INCHES / (keys + 1)))
    heights = [_TOKEN_INCHES * len(x.queries) + 0.55 for x in maps]
    labelled = across > 0 and sum(heights) * math.ceil(heads / across) <= _MAX_INCHES
    if not labelled:
        across, heights = heads, [max(0.7, _MAP_INCHES / heads)] * len(maps)
    starts = range(0, heads, across)
    heights = [height for height in heights for _ in starts]
    figure = Figure(figsize=(COLUMN, sum(heights) + 0.5), layout="constrained")
    rows = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (one, start) in zip(rows, itertools.product(maps, starts), strict=True):
        # One image with a gap between heads draws many times faster than an axes for each.
        chosen = one.weights_HxQxK[:heads][start : start + across]
        padding = (0, across - len(chosen)), (0, 0), (0, 1)
        spaced = np.hstack(list(np.pad(chosen, padding, constant_values=np.nan)))
        image = axes.imshow(spaced[:, :-1], "cividis", vmin=0, vmax=1, aspect="auto")
        axes.set(xticks=[], yticks=[], frame_on=False)
        if labelled:
            axes.set_xticks(range(len(one.keys)), map(as_text, one.keys), rotation=90)
            axes.set_yticks(range(len(one.queries)), map(as_text, one.queries))
        axes.tick_params(labelsize=5.5, length=0)
        last = f" to {start + len(chosen)}" * (len(chosen) > 1)
        axes.set_ylabel(f"{one.name}\nhead{'s' * bool(last)} {start + 1}{last}", size=6.5)
    figure.colorbar(image, ax=list(rows), label="attention weight", aspect=40, pad=0.01)
    figure.supxlabel(as_text(f"keys, in {setting}", COLUMN * 0.9))
    return captioned(figure, f"Attention weights: {setting}", "Each row of pixels is a query.")
