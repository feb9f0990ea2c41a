"""Draws Figure 4 of Xu et al."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from arith_jax.plots.percent import whole_percent
from arith_jax.plots.style import MARKERS, as_text, captioned, grid, styled

_MAX_NAMED_CLASSES = 20
# Paul Tol's muted colours, which stay distinct under colour blindness, and black.
_COLOURS = (
    *("#332288", "#88CCEE", "#44AA99", "#117733", "#999933"),
    *("#DDCC77", "#CC6677", "#882255", "#AA4499", "#000000"),
)


@styled
def representations_figure(result: Mapping[str, Any], columns: int = 1) -> Figure:
    """Draws each checkpoint's hidden states along their first three principal components."""
    panels, classes = result["panels"], np.array(result["classes"])
    beyond = np.arange(len(classes)) >= result["in_range"]
    styles = {
        name: (_COLOURS[index % len(_COLOURS)], MARKERS[index % len(MARKERS)])
        for index, name in enumerate(np.unique(classes))
    }
    figure, all_axes = grid(len(panels), 1.9, 2, columns, projection="3d")
    for axes, panel in zip(all_axes, panels, strict=True):
        points = np.array(panel["points"])
        for name, (colour, marker) in styles.items():
            for side, face in ((~beyond, colour), (beyond, "none")):
                chosen = points[side & (classes == name)].T
                axes.plot(*chosen, marker, c=colour, mfc=face, ms=1.6, mew=0.25, rasterized=True)
        for name in "xyz":
            axis = getattr(axes, f"{name}axis")
            axis.set_label_text(f"PC {'xyz'.index(name) + 1}", size=5.5)
            axis.set_major_locator(ticker.MaxNLocator(3))
            axis.labelpad = -11
        axes.tick_params(labelsize=4.5, pad=-5)
        repeated = [x["workdir"] for x in panels].count(panel["workdir"]) > 1
        step = f", step {panel['step']:,}" if repeated else ""
        axes.set_box_aspect(None, zoom=0.85)  # type: ignore[call-arg]
        axes.set_title(
            f"{as_text(PurePath(panel['workdir']).name)}{step}\n"
            f"{whole_percent(panel['id_accuracy'])}% correct in range\n"
            f"separation {panel['separation']:.2f}",
            size=6.5,
            y=0.92,
        )
    named = list(styles.items())[:_MAX_NAMED_CLASSES]
    figure.legend(
        [Line2D([], [], c=colour, marker=marker, ls="") for _, (colour, marker) in named],
        [as_text(name) for name, _ in named],
        title=f"{result['class']} (hollow: beyond the training range)",
        loc="outside lower center",
        ncols=10,
        columnspacing=0.6,
        handletextpad=0,
        handlelength=1,
    )
    return captioned(figure, "Hidden states at the prompt's last token")
