"""Accuracy by length and round, for runs that train on their own outputs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from arith_jax.comparison.settings import Setting
from arith_jax.plots.style import COLOURS, as_text, captioned, grid, save, styled
from arith_jax.types import PathLike

Rows = Sequence[Mapping[str, Any]]
"""One run's rows of metrics at the ends of its rounds."""
_MAX_ROWS = 6


def rounds_figures(named: Mapping[str, Setting], columns: int = 1) -> Iterator[Figure]:
    """Draws a heat map for each run with rounds, since a mean would hide a seed that collapsed."""
    runs = [
        (f"{name}, seed {run.seed}", run.rounds)
        for name, setting in named.items()
        for run in setting.runs
        if run.rounds and run.rounds[0]["accuracy_by_length"]
    ]
    for start in range(0, len(runs), size := columns * _MAX_ROWS):
        yield _figure(runs[start : start + size], columns)


def draw_rounds(rows: Rows, png: PathLike) -> None:
    """Draws one run's heat map."""
    save(_figure([("", rows)]), png)


@styled
def _figure(runs: Sequence[tuple[str, Rows]], columns: int = 1) -> Figure:
    figure, all_axes = grid(len(runs), 1.45, columns=columns)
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
        axes.set_title(as_text("; ".join(filter(None, (name, truth))), 2.2))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
    figure.colorbar(mesh, ax=all_axes, label="exact match", format=ticker.PercentFormatter(1))
    figure.supxlabel("round")
    figure.supylabel("length")
    note = "The line is the frontier: no length above it was trained on."
    return captioned(figure, "Accuracy by length and round", note)


def _edges(centres: Sequence[int]) -> np.ndarray:
    """Returns the borders of cells that meet halfway between their centres."""
    return np.r_[centres[0] - 0.5, np.add(centres[1:], centres[:-1]) / 2, centres[-1] + 0.5]
