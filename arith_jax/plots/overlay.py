"""Overlays a panel's lines, a few to each pair of axes, so that twenty stay readable."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.comparison.ranking import Ranked
from arith_jax.comparison.spread import deviation
from arith_jax.plots.style import COLUMN, as_text

T = TypeVar("T")
MAX_LINES = 5
_HEIGHT = 1.2
_LETTERS_BESIDE = 20
"""A legend with no longer name stands beside its axes. Any other stands above them."""
_LINE_HEIGHT = 0.115


def in_parts(lines: Sequence[T]) -> list[Sequence[T]]:
    """Cuts the lines, in order, into parts of nearly one size."""
    size = math.ceil(len(lines) / math.ceil(len(lines) / MAX_LINES))
    return [lines[start : start + size] for start in range(0, len(lines), size)]


def overlay(labels: Sequence[Sequence[str]]) -> tuple[Figure, list[list[Axes]]]:
    """Returns a column of axes for each panel, given its lines' labels: one for each part."""
    heights = [
        sum(_HEIGHT + _legend_height(part) for part in in_parts(own)) + 0.8 for own in labels
    ]
    figure = Figure(figsize=(COLUMN * len(labels), max(heights)), layout="constrained")
    holders = figure.subfigures(1, len(labels), squeeze=False)[0]
    columns = [
        list(holder.subplots(len(in_parts(own)), squeeze=False, sharex=True)[:, 0])
        for holder, own in zip(holders, labels, strict=True)
    ]
    for axes in (x for column in columns for x in column):
        axes.spines[["top", "right"]].set_visible(False)
    return figure, columns


def add_legend(
    axes: Axes, lines: Sequence[Any], labels: Sequence[str], banded: bool = False
) -> None:
    """Names the lines beside the axes, or above them if a name is long.

    With `banded`, the legend also says what the bands show, since a PDF has no note.
    """
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    if _legend_height(labels):
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "labelspacing": 0.2}
    place |= {"title": "mean ± s.d.", "title_fontsize": 6.5, "alignment": "left"} if banded else {}
    axes.legend(lines, map(_wrapped, labels), handlelength=2.6, borderaxespad=0.1, **place)


def legend_label(row: Ranked) -> str:
    """Returns a row's name, with the seeds that fit unless all did, and with the table's marks."""
    seeds = f"({row.setting.seeds}) " * bool(row.setting.fit_note)
    marks = "‡" * (not row.ranks) + "§" * row.exposure.trained_elsewhere
    gap = " " if len(row.name + seeds + marks) < _LETTERS_BESIDE else "\n"
    return f"{row.name}{gap}{seeds}{marks}".rstrip() + row.setting.truth_note


def add_band(axes: Axes, shares: Mapping[int, Sequence[float]], colour: str, shown: bool) -> None:
    """Shades one standard deviation either side of the seeds' mean, as the tables give it."""
    means, spreads = (
        np.array(list(map(f, shares.values()))) for f in (statistics.fmean, deviation)
    )
    low, high = np.clip([means - spreads, means + spreads], 0, 1)
    axes.fill_between(list(shares), low, high, color=colour, alpha=0.13 * shown, linewidth=0)


def _wrapped(label: str) -> str:
    return as_text(label, 0.72 * COLUMN)


def _legend_height(labels: Sequence[str]) -> float:
    if max(len(line) for label in labels for line in label.split("\n")) <= _LETTERS_BESIDE:
        return 0
    return _LINE_HEIGHT * sum(_wrapped(label).count("\n") + 1 for label in labels)
