"""Reads one record of a problem file: a line of text, a row of a table, or a JSON object."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from arith_jax.data.problem_columns import ColumnSorter
from arith_jax.data.problem_pattern import Pattern
from arith_jax.data.reading import read_answer, unspaced
from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Problem, Task
from arith_jax.tasks.digits import MINUS, NUMBER
from arith_jax.tasks.numeric import as_numeric

DELIMITERS = "\t;,|"
_EMPTY = "Its problem is empty."
_QUESTION = re.compile(
    r"(?:Q: ?)?(?:(?:what is|calculate|compute|evaluate) )?(.*?) ?(?:[?.] ?)?(?:A:(.*))?", re.I
)
_NUMBER_CELL = re.compile(rf"({NUMBER})(?:\.00?)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,20})?[eE]\+\d+")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}

Stated = tuple[str, str]
"""A problem's text, and its answer's or an empty one."""


Row = list[tuple[str, str]]
"""Cells, each with its column's name."""


def read_record(
    record: str | Row, columns: ColumnSorter, task: Task, pattern: Pattern | None = None
) -> Stated:
    """Reads a line or a row. A `pattern` gives the wording of the line, or of the row's problem."""
    if isinstance(record, str):
        record = _as_ascii(record)
        if record.lstrip().startswith("{"):
            record = _from_json(record)
    if isinstance(record, str):
        stated = pattern.read(record) if pattern else _from_line(record, task)
    else:
        cells = columns.sort([(name, _as_ascii(cell)) for name, cell in record])
        stated = _from_fields(cells, task, columns.way_out(), pattern)
    if not stated[1]:
        stated = task.split_off_answer(stated[0])
    if rounded := _ROUNDED.search(" ".join(stated)):
        raise InputError(
            f"{quoted(rounded[0])} is in scientific notation, in which a spreadsheet drops digits. "
            "Save the column as text."
        )
    return stated


def row_of(record: Mapping[str, Any]) -> Row:
    """Returns an object's cells. A list becomes its items, between spaces."""
    texts = {k: " ".join(map(str, x)) if isinstance(x, list) else x for k, x in record.items()}
    return [(name, str(x).strip()) for name, x in texts.items() if x is not None]


def units_last(stated: Stated, units_first: str, task: Task) -> Stated:
    """Turns the answer round, or with "all" every number."""
    if not units_first:
        return stated
    problem, answer = stated
    digits = "[0-9]" if as_numeric(task, "").base <= 10 else "[0-9a-fA-F]"
    if units_first == "all":
        problem = re.sub(rf"(?<![a-zA-Z]){digits}+(?![a-zA-Z]{{2}})", lambda x: x[0][::-1], problem)
    return problem, MINUS * (MINUS in answer) + answer.replace(MINUS, "")[::-1]


def _as_ascii(text: str) -> str:
    return text if text.isascii() else _THOUSANDS_SPACE.sub("", text.translate(_FULL_WIDTH))


def _from_line(line: str, task: Task) -> Stated:
    if not task.writes_numbers and re.match(r' *(""|\[\])?[\t,]', line):
        raise InputError(_EMPTY)
    for delimiter in DELIMITERS if task.writes_numbers else "\t":
        if delimiter in line and (stated := _from_bare_row(line, delimiter, task)):
            return stated
    return _from_text(line, task)


def require_right(task: Task, problem: Problem, stated: str, advice: str = "") -> None:
    """Refuses a wrong answer, and ends the message with the advice."""
    given = read_answer(task, stated)
    if not any(
        given == truth or (not task.writes_numbers and stated == "".join(truth))
        for truth in task.right_answers(problem)
    ):
        advice = task.other_convention(problem, given or ()) + advice
        raise InputError(
            f"It gives {quoted(stated)} as the answer to {quoted(task.write_problem(problem))}, "
            f"which is {quoted(task.write_answer(task.solve(problem)))}.{advice}"
        )


def cells_of(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in cells]


def _from_text(text: str, task: Task) -> Stated:
    text = " ".join(text.split()).strip("$ ")
    # Without a closing mark, the 3 in `1+2 3` might be the answer.
    if "=" in text or "?" in text:
        text = unspaced(text, task)
    if text[-1:] in ("?", ":") or text[:1].isalpha():
        match = _QUESTION.fullmatch(text)
        assert match is not None
        text = match[1] if match[2] is None else f"{match[1]}={match[2]}"
    problem, _, answer = text.partition("=")
    return problem, answer.strip("$ ")


def _from_bare_row(line: str, delimiter: str, task: Task) -> Stated | None:
    """Reads `a, b`, `a, b, answer` or `problem, answer` from a row that has no header."""
    cells = cells_of(line.rstrip(f"{delimiter} "), delimiter)
    unsigned = [*cells[:2], *(cell.removeprefix(MINUS) for cell in cells[2:])]
    if (
        task.operand_count == 2
        and len(cells) in (2, 3)
        and all(map(_NUMBER_CELL.fullmatch, unsigned))
    ):
        return _from_fields(list(zip(("a", "b", "answer"), cells, strict=False)), task)
    problem, answer = _from_text(cells[0], task)
    if len(cells) > 2 or not task.reads(problem) or (answer and len(cells) == 2):
        return None
    if (
        len(cells) == 2
        and delimiter == ","
        and task.reads(_from_text(line, task)[0])
        and "=" not in line
    ):
        if task.write_answer(task.solve(task.read_problem(problem))) != cells[1]:
            return None
        raise InputError(
            f"The comma in {quoted(line)} may mark thousands, or begin the answer. Write the "
            "answer after `=`, or add a header."
        )
    return problem, cells[1] if len(cells) == 2 else answer


def _from_json(line: str) -> Row:
    try:
        return row_of(json.loads(line, parse_int=str, parse_float=str))
    except (ValueError, RecursionError) as error:
        raise InputError("It starts like JSON, but is not one whole object.") from error


def _from_fields(
    named: Sequence[tuple[str, str]], task: Task, way_out: str = "", pattern: Pattern | None = None
) -> Stated:
    cells: dict[str, str] = {}
    for field, cell in named:
        if field == "answer":  # It may repeat the problem first.
            cell = cell.rpartition("=")[2].strip("$ ")
        if field != "more" and cells.setdefault(field, cell) != cell:
            raise InputError(f"Two of its columns give the {field}, and they differ. {way_out}")
    if "problem" in cells:
        problem, answer = (
            pattern.read(cells["problem"]) if pattern else _from_text(cells["problem"], task)
        )
        if answer and cells.setdefault("answer", answer) != answer:
            raise InputError("It states two different answers.")
    elif "a" in cells and "b" in cells:
        operands = cells["a"], cells["b"], *(cell for field, cell in named if field == "more")
        sign = f" {cells.get('sign', task.sign)} "
        problem = sign.join(re.sub(r"\.00?$", "", x) for x in operands)
    else:
        if task.operand_count == 1:
            raise InputError(_EMPTY if cells else f"It has no problem. {way_out}")
        raise InputError(f"It has neither a problem, nor both a and b. {way_out}")
    return problem, cells.get("answer", "")
