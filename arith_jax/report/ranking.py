"""The ranked table of each panel: as cells for the page, as Markdown and as LaTeX."""

import re
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from arith_jax.plots.panels import Panel
from arith_jax.plots.ranking import REACHED, Ranked, ranked, title_of

NOTE = (
    "Exact match in percent at each length: the mean ± the standard deviation of the seeds that "
    "fit. Reach is the longest length, tested on all of them, with a mean of at least "
    f"{REACHED:.0%}."
)
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # After a line break, these would be its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"\dag{}",
    "±": r"$\pm$",
    "\n": " ",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def escaped(self, escape: Callable[[str], str]) -> "Table":
        header, *rows = (list(map(escape, row)) for row in (self.header, *self.rows))
        return Table(escape(self.title), header, rows)


def ranked_tables(panels: Sequence[Panel]) -> list[Table]:
    tables = []
    for panel in panels:
        if rows := ranked(panel):
            lengths = sorted({length for row in rows for length in row.shares})
            header = ["Setting", "Seeds that fit", "Reach", *map(str, lengths)]
            marked = any(row.setting.self_trained for row in rows)
            title = title_of(panel) + " (†: a length that the rounds trained on)" * marked
            tables.append(Table(title, header, [_cells(row, lengths) for row in rows]))
    return tables


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text.replace("\n", " "))

    title, header, rows = table.escaped(escape)
    lines = header, ["---", *["---:"] * (len(header) - 1)], *rows
    return f"**{title}**\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_latex(table: Table) -> str:
    """It needs the package booktabs."""
    captioned = table._replace(title=f"{table.title}. {NOTE}")
    caption, header, rows = captioned.escaped(lambda text: text.translate(str.maketrans(_LATEX)))
    first, *others = (" & ".join(row) + r" \\" for row in (header, *rows))
    lines = [
        *(r"\begin{table}", r"\centering", r"\small", rf"\caption{{{caption}}}"),
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        *(r"\toprule", first, r"\midrule", *others, r"\bottomrule"),
        *(r"\end{tabular}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"


def _cells(row: Ranked, lengths: Sequence[int]) -> list[str]:
    fitted, seeds = len(row.setting.fitted.runs), len(row.setting.runs)
    reach = str(row.reach or "none") if fitted else "did not fit"
    marked = row.setting.self_trained & row.shares.keys()
    scores = (_spread(row.shares.get(x), fitted) + "†" * (x in marked) for x in lengths)
    return [row.name + row.setting.truth_note, f"{fitted} of {seeds}", reach, *scores]


def _spread(shares: Sequence[float] | None, fitted: int) -> str:
    """Returns the mean and its spread, and on how many seeds if not all. Only perfect reads 100."""
    if not shares:
        return ""
    mean = statistics.fmean(shares)
    text = f"{min(100 * mean, 99.9):.1f}" if mean < 1 else "100"
    text += f" ± {100 * statistics.stdev(shares):.1f}" if len(shares) > 1 else ""
    return text + f" ({len(shares)} of {fitted})" * (len(shares) < fitted)
