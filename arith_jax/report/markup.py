"""Writes a table as Markdown and as LaTeX. Whatever its cells hold stays text."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # After a line break, these would be its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$^\S$",
    "±": r"$\pm$",
    "\n": " ",
    # pdflatex knows no Greek letters in text.
    **{
        x: "$\\" + unicodedata.name(x).split()[-1].lower().replace("lamda", "lambda") + "$"
        for x in map(chr, range(0x3B1, 0x3CA))
        if x != "\N{GREEK SMALL LETTER OMICRON}"
    },
}


class Bold(str):
    """Marks a cell that is set in bold."""


class Table(NamedTuple):
    """Holds a table as plain text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    apart: list[list[str]]
    """Rows that stand below a rule."""
    note: str
    label: str
    """What LaTeX's `\\ref` takes."""

    def cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """Returns the header and all rows, escaped, with each `Bold` cell put into `bold`."""
        return [
            [bold % escape(x) if isinstance(x, Bold) else escape(x) for x in row]
            for row in (self.header, *self.rows, *self.apart)
        ]


def as_markdown(table: Table) -> str:
    """Returns the title, the table and its note."""

    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text.replace("\n", " "))

    header, *rows = table.cells(escape, "**%s**")
    if table.rows and table.apart:
        rows.insert(len(table.rows), ["*Not ranked*", *[""] * (len(header) - 1)])
    lines = header, ["---", *["---:"] * (len(header) - 1)], *rows
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"**{escape(table.title)}**\n\n{body}\n{escape(table.note)}\n"


def as_latex(table: Table) -> str:
    """Returns a float that shrinks to the line's width. It needs booktabs and graphicx."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    header, *rows = (" & ".join(row) + r" \\" for row in table.cells(escape, r"\textbf{%s}"))
    if table.rows and table.apart:
        rows.insert(len(table.rows), r"\midrule")
    caption = escape(f"{table.title.removesuffix('.')}. {table.note}".removeprefix(". "))
    lines = [
        *(r"\begin{table}", r"\centering", r"\small"),
        *(rf"\caption{{{caption}}}", rf"\label{{{table.label}}}", r"\smallskip"),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        *(r"\end{tabular}}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"
