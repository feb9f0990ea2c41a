"""What all figures share: a paper's column width, a look for each line, captions, and saving."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from arith_jax.storage import files
from arith_jax.storage.paths import Path
from arith_jax.types import PathLike

COLUMN = 3.25
"""The width in inches of one column of a two-column paper."""
# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX<>*ph12d+34H8"
_DASHES = "-", "--", "-.", ":"
_WIDE_RANGE = 30
"""An axis is logarithmic if its largest value is at least this many times its smallest."""
_CAPTION = "caption"
_LETTERS_AN_INCH = 19

styled = mpl.rc_context(
    {
        **dict.fromkeys(("font.size", "axes.titlesize", "figure.labelsize"), 7.5),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 6.5),
        **dict.fromkeys(("xtick.major.size", "ytick.major.size", "lines.markersize"), 3),
        "axes.linewidth": 0.6,
        "lines.linewidth": 1,
        "legend.frameon": False,
        "pdf.fonttype": 42,  # Publishers refuse the default Type 3 fonts.
    }
)
"""Decorates a function that makes a figure, so that its text suits a printed column."""


def as_text(text: str, inches: float = math.inf) -> str:
    """Wraps a user's text to this width, and keeps matplotlib from reading it as a formula."""
    letters = int(min(inches * _LETTERS_AN_INCH, len(text) + 1))
    return "\n".join(textwrap.fill(x, letters) for x in text.split("\n")).replace("$", r"\$")


def look(index: int) -> dict[str, Any]:
    """Returns the colour, marker and dashes of the line with this number. 140 looks differ."""
    colour, marker, dashes = (x[index % len(x)] for x in (COLOURS, MARKERS, _DASHES))
    return {"color": colour, "marker": marker, "linestyle": dashes}


def is_wide(values: Iterable[float]) -> bool:
    """Tells whether these values span enough for a logarithmic axis."""
    positive = [x for x in values if x > 0] or [1]
    return max(positive) >= _WIDE_RANGE * min(positive)


def as_shares(axes: Axes) -> None:
    """Makes the y axis run from 0 to 100%."""
    axes.set_ylim(-0.04, 1.04)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))


def grid(
    count: int, height: float, across: int = 1, columns: int = 1, projection: str | None = None
) -> tuple[Figure, list[Axes]]:
    """Returns a figure `columns` of a paper wide, with up to `across` axes to each column."""
    rows = math.ceil(count / (across * columns))
    figure = Figure(figsize=(columns * COLUMN, rows * height + 0.45), layout="constrained")
    shape = rows, math.ceil(count / rows)
    return figure, [figure.add_subplot(*shape, n + 1, projection=projection) for n in range(count)]


def captioned(figure: Figure, title: str, note: str = "") -> Figure:
    """Puts a title above the figure and a note below it. Only the PNG shows them."""
    own: dict[str, Any] = {"ha": "center", "gid": _CAPTION}
    width = figure.get_figwidth()
    figure.text(0.5, 1.005, as_text(title, 0.85 * width), va="bottom", size=8.5, **own)
    figure.text(0.5, -0.005, as_text(note, width), va="top", size=6.5, color="0.3", **own)
    return figure


def caption_of(figure: Figure) -> str:
    """Returns the title and the note that `captioned` gave a figure, as a caption for its PDF."""
    texts = (x.get_text().replace(r"\$", "$") for x in figure.texts if x.get_gid() == _CAPTION)
    return ". ".join(" ".join(text.split()) for text in texts if text)


@styled
def save(figure: Figure, png: PathLike, dpi: int = 200) -> None:
    """Writes the figure as PNG, and beside it as a PDF without its title and note."""
    for kind in ("pdf", "png"):
        for text in figure.texts:
            if text.get_gid() == _CAPTION:
                text.set_visible(kind == "png")
        box = "tight" if kind == "png" else None
        with files.replacing(Path(png).with_suffix(f".{kind}")) as file:
            figure.savefig(file, format=kind, dpi=dpi, bbox_inches=box, pad_inches=0.05)
        figure.set_layout_engine("none")  # The layout is found once: it is the slow part.
        for legend in figure.legends:  # Otherwise it moves when the PNG grows to hold the note.
            legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
