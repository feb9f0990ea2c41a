"""Draws Figure 3 of Xu et al., and the distance between equivalent problems over a window."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colors
from matplotlib.figure import Figure

from arith_jax.plots.style import as_text, captioned, grid, styled

_MAX_POSITIONS = 24
_MAX_SYMBOLS = 16
_MIN_DISTANCE = 1e-6


@styled
def probabilities_figure(result: Mapping[str, Any], columns: int = 1) -> Figure:
    """Draws each problem's next-token probabilities along its own output."""
    shown = result["problems"]
    tables = [np.array(x["probabilities"])[:_MAX_POSITIONS] for x in shown]
    likeliest = np.sort(np.vstack(tables).max(axis=0).argsort()[-_MAX_SYMBOLS:])
    figure, all_axes = grid(len(shown), 1.6, 2 if max(map(len, tables)) <= 10 else 1, columns)
    for axes, one, table in zip(all_axes, shown, tables, strict=True):
        image = axes.imshow(table.T[likeliest], "cividis", vmin=0, vmax=1, aspect="auto")
        tokens = one["tokens"][:_MAX_POSITIONS]
        turn = 90 * (max(map(len, tokens)) > 1)
        axes.set_xticks(range(len(tokens)), map(as_text, tokens), rotation=turn)
        axes.set_yticks(
            range(len(likeliest)), [as_text(result["vocabulary"][i]) for i in likeliest]
        )
        axes.tick_params(length=0)
        title = f"{one['problem']} \N{RIGHTWARDS ARROW} {one['answer']}"
        axes.set_title(as_text(textwrap.fill(title, 20, max_lines=2)), size=6.5)
    figure.colorbar(image, ax=all_axes, label="probability")
    figure.supxlabel("position in the output, by the token written there")
    figure.supylabel("next token")
    return captioned(figure, "Next-token probabilities")


@styled
def distance_figure(result: Mapping[str, Any]) -> Figure:
    """Draws how far each pair's probabilities lie from those of its equivalent pair."""
    figure, (axes,) = grid(1, 2.1)
    cells = np.maximum(np.array(result["cells"], float), _MIN_DISTANCE)
    edges = (
        np.linspace(result[x][0], result[x][1], n + 1)
        for x, n in zip("ab", cells.shape, strict=True)
    )
    mesh = axes.pcolormesh(*edges, cells.T, cmap="viridis", norm=colors.LogNorm(_MIN_DISTANCE, 1))
    figure.colorbar(mesh, ax=axes, label="mean distance (log scale)")
    scope = "all" if result["sample_seed"] is None else "a uniform sample of"
    axes.set(xlabel="a", ylabel="b", box_aspect=1)
    title = f"Distance to the equivalent pair: {scope} {result['pairs']:,} pairs"
    return captioned(figure, title, "White: nothing to compare.")
