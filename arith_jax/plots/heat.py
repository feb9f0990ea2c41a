"""Heat maps: accuracy by repetition level and length, and attention weights."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from arith_jax.plots.groups import THIN, Setting, is_thin, labelled
from arith_jax.plots.percent import whole_percent
from arith_jax.plots.style import COLOURS, as_text, grid, save
from arith_jax.types import AttentionMap, PathLike

MAX_ATTENTION_MAPS = 12
MAX_HEADS = 8
_THIN_NOTE = f"; hatched: under {THIN} different problems"
_MAX_AXES = 28
_MAX_WRITTEN_COLUMNS = 12
_MAX_LABELLED_TOKENS = 48


def repetition_figures(settings: Sequence[Setting]) -> Iterator[Figure]:
    """Draws accuracy by length and repetition, for settings that fit and have several alphas."""
    shown = [x for x in settings if len(_alphas(x.fitted) - {None}) > 1]
    named = [(name, x) for name, x in labelled(settings).items() if x in shown]
    for start in range(0, len(named), _MAX_AXES):
        page = named[start : start + _MAX_AXES]
        figure, all_axes = grid(len(page), 4, (2.9, 1.6))
        for axes, (name, setting) in zip(all_axes, page, strict=True):
            image = _draw_repetition(axes, setting)
            axes.set_title(as_text(textwrap.fill(name + setting.fit_note, 42)), size=8)
        label, percent = "exact match, mean of\nthe seeds that fit", ticker.PercentFormatter(1)
        figure.colorbar(image, ax=all_axes, label=label, format=percent, aspect=40, shrink=0.8)
        figure.supxlabel("length" + _THIN_NOTE * any(x.patches for x in all_axes), size=10)
        figure.supylabel("repetition level alpha", size=10)
        figure.suptitle("Accuracy by repetition level and length")
        yield figure


def _alphas(setting: Setting) -> set[float | None]:
    return {cell["alpha"] for run in setting.runs for cell in run["cells"]}


def _draw_repetition(axes: Axes, setting: Setting) -> AxesImage:
    cells = [cell for run in setting.runs for cell in run["cells"]]
    lengths = sorted({cell["length"] for cell in cells})
    alphas = sorted(_alphas(setting), key=lambda x: 2 if x is None else x)
    means = np.array([[setting.mean(length, alpha) for length in lengths] for alpha in alphas])
    _hatch(axes, [[setting.is_thin(length, alpha) for length in lengths] for alpha in alphas])
    return _draw_shares(
        axes, means, lengths, ["carries" if x is None else f"{x:g}" for x in alphas]
    )


def draw_grid(result: Mapping[str, Any], trained: tuple[int, int], png: PathLike) -> None:
    """Draws accuracy by the lengths of both operands, at the first alpha."""
    alpha, a, b = result["alphas"][0], sorted(result["lengths"]), sorted(result["b_lengths"])
    found = {(x["length"], x["b_length"]): x for x in result["cells"] if x["alpha"] == alpha}
    figure, (axes,) = grid(1, 1, (5, 2.5))
    shares = np.array([[found[x, y]["accuracy"] for x in a] for y in b], float)
    _hatch(axes, [[is_thin(found[x, y]) for x in a] for y in b])
    x_label = "length of a" + _THIN_NOTE * bool(axes.patches)
    image = _draw_shares(axes, shares, a, list(map(str, b)))
    sides = (sum(x <= most for x in side) for side, most in zip((a, b), trained, strict=True))
    axes.add_patch(
        Rectangle((-0.5, -0.5), *sides, fill=False, ec=COLOURS[1], lw=2.5, clip_on=False)
    )
    axes.invert_yaxis()
    title = f"Exact match at alpha {alpha:g} (framed: the training range)"
    axes.set(xlabel=x_label, ylabel="length of b", title=title)
    figure.colorbar(image, ax=axes, format=ticker.PercentFormatter(1))
    save(figure, png)


def _hatch(axes: Axes, thin: list[list[bool]]) -> None:
    for row, column in np.argwhere(thin):
        corner = column - 0.5, row - 0.5
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, hatch="//", ec="0.6", lw=0))


def _draw_shares(axes: Axes, means: np.ndarray, lengths: list[int], rows: list[str]) -> AxesImage:
    image = axes.imshow(means, "viridis", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    every = math.ceil(len(lengths) / _MAX_WRITTEN_COLUMNS)
    axes.set_xticks(range(len(lengths))[::every], map(str, lengths[::every]))
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(labelsize=7, length=0)
    for (row, column), mean in np.ndenumerate(means):
        if every == 1 and not np.isnan(mean):
            text = whole_percent(mean)
            colour = "black" if mean > 0.6 else "white"
            axes.text(
                column, row, text, c=colour, size=7, ha="center", va="center", in_layout=False
            )
    return image


def attention_figure(maps: Sequence[AttentionMap]) -> Figure:
    """Draws a row for each attention, with its heads side by side."""
    maps = maps[:MAX_ATTENTION_MAPS]
    heads = min(len(maps[0].weights_HxQxK), MAX_HEADS)
    heights = [max(0.9, 0.11 * min(len(x.queries), _MAX_LABELLED_TOKENS)) for x in maps]
    width = max(1.6, 0.11 * min(max(len(x.keys) for x in maps), _MAX_LABELLED_TOKENS))
    size = heads * width + 1.6, sum(heights) + 0.6 * len(maps) + 1
    figure = Figure(figsize=size, layout="constrained")
    rows = figure.subplots(len(maps), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, weights_HxQxK, queries, keys) in zip(rows, maps, strict=True):
        # One image with a gap between heads draws many times faster than an axes for each.
        spaced = np.pad(weights_HxQxK[:heads], [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
        image = axes.imshow(
            np.hstack(list(spaced))[:, :-1], "cividis", vmin=0, vmax=1, aspect="auto"
        )
        if len(keys) <= _MAX_LABELLED_TOKENS:
            axes.set_xticks(range(len(keys)), map(as_text, keys), rotation=90)
        else:
            axes.set_xticks([0, len(keys) - 1], ["1", str(len(keys))])
        if len(queries) <= _MAX_LABELLED_TOKENS:
            axes.set_yticks(range(len(queries)), map(as_text, queries))
        axes.tick_params(labelsize=7, length=0)
        axes.set_frame_on(False)
        axes.set_ylabel(name, size=9)
    figure.colorbar(image, ax=list(rows), label="attention weight", aspect=40, pad=0.01)
    figure.suptitle("Attention weights")
    figure.supxlabel(f"keys, for heads 1 to {heads} in turn; rows are queries", size=10)
    return figure
