"""Draws Figure 2 of Xu et al., with a map of the exceptions to the rule."""

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage

from arith_jax.plots.style import as_text, captioned, grid, save, styled
from arith_jax.types import PathLike

_MAX_RINGS = 100
_RING_COLOUR = "#D55E00"

Cells = Mapping[str, np.ndarray]


def draw_lattice(result: Mapping[str, Any], cells: Cells, png: PathLike, columns: int = 1) -> None:
    """Writes the figure as PNG, and as PDF beside it."""
    save(lattice_figure(result, cells, columns), png, dpi=400 // columns)


@styled
def lattice_figure(result: Mapping[str, Any], cells: Cells, columns: int = 1) -> Figure:
    """Draws the truth, the rule, the model and its exceptions. Maps that look alike become one."""
    maps: dict[bytes, tuple[list[str], np.ndarray, np.ndarray]] = {}
    for name, title in {"true": "true result", "rule": "rule", "model": "model's answer"}.items():
        scaled = np.stack([cells[x] for x in (["true"] if name == "true" else ["rule", "model"])])
        levels = np.array(
            ticker.MaxNLocator(10).tick_values(np.nanmin(scaled), np.nanmax(scaled) + 1)
        )
        picture = levels.tobytes() + np.digitize(cells[name], levels).tobytes()
        maps.setdefault(picture, ([], cells[name], levels))[0].append(title)
    figure, all_axes = grid(len(maps) + 1, 1.75 if columns == 1 else 2.2, 2, columns)
    palette = mpl.colormaps["viridis"]
    for axes, (titles, values, levels) in zip(all_axes, maps.values(), strict=False):
        norm = colors.BoundaryNorm(levels, palette.N)
        _draw_cells(axes, cells, values, "mean in the cell", cmap=palette, norm=norm)
        axes.set_title(as_text(" and ".join(titles).capitalize(), 1.3), size=7)
    _draw_exceptions(all_axes[-1], cells)
    scope = "all" if result["sample_seed"] is None else "a uniform sample of"
    note = f"The rule is {result['rule']}. White cells have no exception."
    return captioned(figure, f"Greedy answers to {scope} {result['pairs']:,} pairs", note)


def _draw_cells(axes: Axes, cells: Cells, values: np.ndarray, label: str, **style: Any) -> None:
    mesh = axes.pcolormesh(cells["a_edges"], cells["b_edges"], values.T, rasterized=True, **style)
    bar = axes.figure.colorbar(mesh, cax=axes.inset_axes((0, -0.4, 1, 0.06)), location="bottom")
    bar.set_label(label, size=6)
    if isinstance(style["norm"], colors.BoundaryNorm):
        bar.set_ticks(style["norm"].boundaries[[0, -1]].tolist())
        bar.formatter = ticker.StrMethodFormatter("{x:g}")
    axes.set_xlabel("a", labelpad=-3)
    axes.set_ylabel("b", labelpad=-8)
    axes.set(xticks=cells["a_edges"][[0, -1]], yticks=cells["b_edges"][[0, -1]], box_aspect=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:.0f}"))
    for own in (axes, bar.ax):
        own.tick_params(labelsize=5.5, length=2, pad=1)


def _draw_exceptions(axes: Axes, cells: Cells) -> None:
    affected = cells["exceptions"] > 0
    share = np.where(affected, cells["exceptions"] / np.maximum(cells["pairs"], 1), np.nan)
    # Clean cells are white and the scale starts dark, so the rarest errors stand out the most.
    palette = colors.ListedColormap(mpl.colormaps["inferno"](np.linspace(0, 0.85, 128)))
    norm = colors.LogNorm(1 / max(cells["pairs"].max(), 10), 1)
    label = "share of the cell"
    _draw_cells(axes, cells, share, label, cmap=palette, norm=norm)
    axes.set_title(as_text(f"Exceptions to the rule: {cells['exceptions'].sum():,}", 1.3), size=7)

    neighbours = ndimage.convolve(affected.astype(int), np.ones((3, 3), int), mode="constant")
    rows, columns = np.nonzero(affected & (neighbours <= 2))
    if len(rows) <= _MAX_RINGS:
        a, b = ((cells[edges][:-1] + cells[edges][1:]) / 2 for edges in ("a_edges", "b_edges"))
        axes.scatter(
            a[rows],
            b[columns],
            16,
            linewidths=0.6,
            facecolors="none",
            edgecolors=_RING_COLOUR,
            clip_on=False,
        )
