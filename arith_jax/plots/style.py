"""What all figures share: a grid of axes, colours, and saving."""

import math

import matplotlib as mpl
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.storage import files
from arith_jax.storage.paths import Path
from arith_jax.types import PathLike

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX<>*ph12d+34H8"


def as_text(text: str) -> str:
    """Keeps matplotlib from reading a user's text as a formula."""
    return text.replace("$", r"\$")


def as_shares(axes: Axes) -> None:
    axes.set_ylim(-0.04, 1.04)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))


def grid(
    count: int, max_columns: int, size: tuple[float, float], projection: str | None = None
) -> tuple[Figure, list[Axes]]:
    """`count` axes of this size each, in rows that are as even as they can be."""
    rows = math.ceil(count / max_columns)
    columns = math.ceil(count / rows)
    inches = max(columns * size[0], 5.5) + 0.5, rows * size[1] + (1.2 if count > 1 else 2.2)
    figure = Figure(figsize=inches, layout="constrained")
    return figure, [
        figure.add_subplot(rows, columns, index + 1, projection=projection)
        for index in range(count)
    ]


def save(figure: Figure, png: PathLike, dpi: int = 130) -> None:
    """Writes the figure as PNG, and as PDF beside it."""
    with mpl.rc_context({"pdf.fonttype": 42}):  # Publishers refuse the default Type 3 fonts.
        for kind in ("png", "pdf"):
            with files.replacing(Path(png).with_suffix(f".{kind}")) as file:
                figure.savefig(file, format=kind, dpi=dpi)
            figure.set_layout_engine("none")  # The layout is found once: it is the slow part.
