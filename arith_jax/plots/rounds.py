"""Accuracy by length and round, for runs that train on their own outputs."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from arith_jax.plots.groups import Setting, labelled
from arith_jax.plots.style import COLOURS, as_text, grid, save
from arith_jax.types import PathLike

Rows = Sequence[Mapping[str, Any]]
"""One run's rows of metrics at the ends of its rounds."""
_MAX_AXES = 12


def rounds_figures(settings: Sequence[Setting]) -> Iterator[Figure]:
    """Draws a heat map for each run with rounds, since a mean would hide a seed that collapsed."""
    runs = [
        (f"{name}, seed {run['seed']}", run["rounds"])
        for name, setting in labelled(settings).items()
        for run in setting.runs
        if run.get("rounds") and run["rounds"][0]["accuracy_by_length"]
    ]
    for start in range(0, len(runs), _MAX_AXES):
        yield _figure(runs[start : start + _MAX_AXES])


def draw_rounds(rows: Rows, png: PathLike) -> None:
    """Draws one run's heat map."""
    save(_figure([("", rows)]), png)


def _figure(runs: Sequence[tuple[str, Rows]]) -> Figure:
    figure, all_axes = grid(len(runs), 3, (3.2, 2.2))
    for axes, (name, rows) in zip(all_axes, runs, strict=True):
        numbers, lengths = (
            [x["round"] for x in rows],
            sorted(map(int, rows[0]["accuracy_by_length"])),
        )
        shares = [[row["accuracy_by_length"][str(x)] for row in rows] for x in lengths]
        mesh = axes.pcolormesh(
            _edges(numbers), _edges(lengths), shares, vmin=0, vmax=1, cmap="Blues"
        )
        axes.plot(numbers, [x["frontier"] for x in rows], c=COLOURS[1], drawstyle="steps-mid")
        truth = rows[-1]["uses_truth"] and f"uses the truth: {rows[-1]['uses_truth']}"
        axes.set_title(as_text(textwrap.fill("; ".join(filter(None, (name, truth))), 45)), size=8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
    figure.colorbar(mesh, ax=all_axes, label="exact match", format=ticker.PercentFormatter(1))
    figure.supxlabel("round (the line is the frontier: no length above it was trained on)", size=10)
    figure.supylabel("length", size=10)
    figure.suptitle("Accuracy by length and round")
    return figure


def _edges(centres: Sequence[int]) -> np.ndarray:
    """Returns the borders of cells that meet halfway between their centres."""
    return np.r_[centres[0] - 0.5, np.add(centres[1:], centres[:-1]) / 2, centres[-1] + 0.5]
