"""Reads one line of a problem file: as text, as a row of a table, or as JSON."""

import csv
import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Problem, Task
from arith_jax.tasks.digits import MINUS, NUMBER
from arith_jax.tasks.numeric import as_numeric

DELIMITERS = "\t;,|"
_NAMES = {
    "a": "a x num1 number1 operand1 operanda first left",
    "b": "b y num2 number2 operand2 operandb second right",
    "sign": "op operator operation sign",
    "problem": "problem question context prompt input expression",
    "answer": "answer result completion sum product output target",
}
_FIELDS = {name: field for field, names in _NAMES.items() for name in names.split()}
_QUESTION = re.compile(r"(?:Q: ?)?(?:what is )?(.*?) ?(?:\? ?)?(?:A:(.*))?", re.IGNORECASE)
_NUMBER_CELL = re.compile(rf"({NUMBER})(?:\.00?)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,20})?[eE]\+\d+")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}

Stated = tuple[str, str]
"""A problem's text, and its answer's or an empty one."""


@dataclasses.dataclass(frozen=True)
class Header:
    """A table's first line, which says what each column holds."""

    delimiter: str
    fields: tuple[str | None, ...]

    @classmethod
    def read(cls, line: str) -> Self | None:
        """None unless the line names the columns that make a problem."""
        for delimiter in sorted(DELIMITERS, key=lambda x: x not in line):
            fields = tuple(map(_field, _cells(line, delimiter)))
            if "problem" in fields or {"a", "b"} <= set(fields):
                return cls(delimiter, fields)
        return None

    def row(self, line: str, task: Task) -> Stated:
        cells = _cells(line, self.delimiter)
        if any(cells[len(self.fields) :]):
            raise InputError(
                f"It has {len(cells)} cells, and the header {len(self.fields)}. Put quotes round a "
                f"cell that holds {self.delimiter!r}."
            )
        return _from_fields(list(zip(self.fields, cells, strict=False)), task)


def read_line(line: str, header: Header | None, task: Task) -> Stated:
    if not line.isascii():
        line = _THOUSANDS_SPACE.sub("", line.translate(_FULL_WIDTH))
    stated = _stated(line, header, task)
    if rounded := _ROUNDED.search(" ".join(stated)):
        raise InputError(
            f"{quoted(rounded[0])} is in scientific notation, in which a spreadsheet drops digits. "
            "Save the column as text."
        )
    return stated


def _stated(line: str, header: Header | None, task: Task) -> Stated:
    if line.lstrip().startswith("{"):
        return _from_json(line, task)
    if header:
        return header.row(line, task)
    for delimiter in DELIMITERS if task.writes_numbers else "\t":
        if delimiter in line and (stated := _from_bare_row(line, delimiter, task)):
            return stated
    return _from_text(line)


def require_right(task: Task, problem: Problem, stated: str) -> None:
    truth = task.solve(problem)
    if task.writes_numbers:
        text = re.sub(r"\.00?$", "", stated.replace("\N{MINUS SIGN}", MINUS))
        digits = as_numeric(task, "").read_operand(text.removeprefix(MINUS).strip())
        right = digits is not None and (MINUS,) * text.startswith(MINUS) + digits == truth
    else:
        right = re.sub(r"[\s,]", "", stated) == "".join(truth)
    if not right:
        raise InputError(
            f"It gives {quoted(stated)} as the answer to {quoted(task.write_problem(problem))}, "
            f"which is {quoted(task.write_answer(truth))}."
        )


def _field(name: str) -> str | None:
    return _FIELDS.get(re.sub(r"[\W_]", "", name.casefold()))


def _cells(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in cells]


def _from_text(text: str) -> Stated:
    text = " ".join(text.split()).strip("$ ")
    if text[-1:] in ("?", ":") or text[:1].isalpha():
        match = _QUESTION.fullmatch(text)
        assert match is not None
        text = match[1] if match[2] is None else f"{match[1]}={match[2]}"
    problem, _, answer = text.partition("=")
    return problem, answer.strip("$ ")


def _from_bare_row(line: str, delimiter: str, task: Task) -> Stated | None:
    """`a, b`, `a, b, answer` or `problem, answer`, with no header."""
    cells = _cells(line.rstrip(f"{delimiter} "), delimiter)
    unsigned = [*cells[:2], *(cell.removeprefix(MINUS) for cell in cells[2:])]
    if (
        task.operand_count == 2
        and len(cells) in (2, 3)
        and all(map(_NUMBER_CELL.fullmatch, unsigned))
    ):
        return _from_fields(list(zip(("a", "b", "answer"), cells, strict=False)), task)
    problem, answer = _from_text(cells[0])
    if len(cells) > 2 or not task.reads(problem) or (answer and len(cells) == 2):
        return None
    if len(cells) == 2 and delimiter == "," and task.reads(_from_text(line)[0]) and "=" not in line:
        if task.write_answer(task.solve(task.read_problem(problem))) != cells[1]:
            return None
        raise InputError(
            f"The comma in {quoted(line)} may mark thousands, or begin the answer. Write the "
            "answer after `=`, or add a header."
        )
    return problem, cells[1] if len(cells) == 2 else answer


def _from_json(line: str, task: Task) -> Stated:
    try:
        record: Mapping[str, Any] = json.loads(line, parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise InputError("It starts like JSON, but is not one whole object.") from error
    given = ((_field(name), value) for name, value in record.items() if value is not None)
    return _from_fields([(field, str(value).strip()) for field, value in given], task)


def _from_fields(named: Sequence[tuple[str | None, str]], task: Task) -> Stated:
    cells: dict[str, str] = {}
    for field, cell in named:
        if field and cell and cells.setdefault(field, cell) != cell:
            raise InputError(f"Two of its columns give the {field}, and they differ. Rename one.")
    if "problem" in cells:
        problem, answer = _from_text(cells["problem"])
        if answer and cells.setdefault("answer", answer) != answer:
            raise InputError("It states two different answers.")
    elif "a" in cells and "b" in cells:
        a, b = (re.sub(r"\.00?$", "", cells[name]) for name in "ab")
        problem = f"{a} {cells.get('sign', task.sign)} {b}"
    else:
        raise InputError("It has neither a problem, nor both a and b.")
    return problem, cells.get("answer", "").strip("$ ")
