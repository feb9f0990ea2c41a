"""Figure 2 of Xu et al., with a map of the exceptions to the rule."""

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from arith_jax.plots.style import save
from arith_jax.types import PathLike

_MAX_RINGS = 100
_RING_COLOUR = "#D55E00"

Cells = Mapping[str, np.ndarray]


def draw_lattice(result: Mapping[str, Any], cells: Cells, png: PathLike) -> None:
    """Writes the figure as PNG, and as PDF beside it."""
    save(lattice_figure(result, cells), png, dpi=170)


def lattice_figure(result: Mapping[str, Any], cells: Cells) -> Figure:
    figure = Figure(figsize=(11, 8), layout="constrained")
    true, rule, model, errors = figure.subplots(2, 2).ravel()
    _draw_answers(true, cells, "true", "True result", scale_of=["true"])
    _draw_answers(rule, cells, "rule", f"The rule: {result['rule']}", scale_of=["rule", "model"])
    _draw_answers(model, cells, "model", "The model's answer", scale_of=["rule", "model"])
    _draw_exceptions(errors, cells)
    scope = "all" if result["sample_seed"] is None else "a uniform sample of"
    figure.suptitle(f"Greedy answers to {scope} {result['pairs']:,} pairs")
    return figure


def _draw_cells(axes: Axes, cells: Cells, values: np.ndarray, label: str, **style: Any) -> None:
    mesh = axes.pcolormesh(cells["a_edges"], cells["b_edges"], values.T, rasterized=True, **style)
    axes.figure.colorbar(mesh, ax=axes, label=label, shrink=0.85)
    axes.set(xlabel="a", ylabel="b", box_aspect=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    axes.ticklabel_format(useOffset=False)


def _draw_answers(axes: Axes, cells: Cells, name: str, title: str, scale_of: list[str]) -> None:
    shown = np.stack([cells[other] for other in scale_of])
    levels = ticker.MaxNLocator(10).tick_values(np.nanmin(shown), np.nanmax(shown) + 1)
    palette = mpl.colormaps["viridis"]
    norm = colors.BoundaryNorm(levels, palette.N)
    _draw_cells(axes, cells, cells[name], "mean in the cell", cmap=palette, norm=norm)
    axes.set_title(title, size=11)


def _draw_exceptions(axes: Axes, cells: Cells) -> None:
    affected = cells["exceptions"] > 0
    share = np.where(affected, cells["exceptions"] / np.maximum(cells["pairs"], 1), np.nan)
    # Clean cells are white and the scale starts dark, so the rarest errors stand out the most.
    palette = colors.ListedColormap(mpl.colormaps["inferno"](np.linspace(0, 0.85, 128)))
    norm = colors.LogNorm(1 / max(cells["pairs"].max(), 10), 1)
    label = "share of the cell (log scale; white: none)"
    _draw_cells(axes, cells, share, label, cmap=palette, norm=norm)
    axes.set_title(f"Exceptions to the rule: {cells['exceptions'].sum():,}", size=11)

    neighbours = ndimage.convolve(affected.astype(int), np.ones((3, 3), int), mode="constant")
    rows, columns = np.nonzero(affected & (neighbours <= 2))
    if len(rows) <= _MAX_RINGS:
        a, b = ((cells[edges][:-1] + cells[edges][1:]) / 2 for edges in ("a_edges", "b_edges"))
        axes.scatter(
            a[rows], b[columns], 90, facecolors="none", edgecolors=_RING_COLOUR, clip_on=False
        )
