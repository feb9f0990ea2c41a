"""Cuts a file into records: the items of a JSON document, the rows of a table, or lines."""

import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from arith_jax.data.problem_columns import ColumnSorter
from arith_jax.data.problem_lines import DELIMITERS, Row, cells_of, read_record, row_of
from arith_jax.errors import InputError
from arith_jax.tasks.base import Task

LONGEST_LINE = 100_000
_MAX_TITLE_LINES = 20
_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"
_BLANK = f'{DELIMITERS}"{_MARK}\N{NO-BREAK SPACE}\x1a \n'
_RULE = re.compile(r"[|:\s]*--[-|:\s]*")
_ANY_SUM = re.compile(r"\W*\d+ *[-+*/x\N{MULTIPLICATION SIGN}] *\d+ *(=.*)?")
_INERT = re.compile(r"^'(?=[-=+@])")
"""The mark that keeps a spreadsheet from taking a cell for a formula."""
_OTHER_FILES = {
    b"PK\x03\x04": "a workbook or zip archive, not text. Save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook, not text. Save it as CSV",
    b"PAR1": "a Parquet file, not text. Save it as CSV or JSON Lines",
    b"\x1f\x8b": "a gzip file, not text. Unpack it",
    b"version https://git-lfs": "a Git LFS pointer, and not the file. Run `git lfs pull`",
}


class Record(NamedTuple):
    """Holds the part of a file that should state one problem."""

    number: int
    """Of its first line, or its place in a JSON document."""
    content: str | Row | InputError


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


class Records:
    """Raises `InputError`, with a clause, for a file of another kind."""

    def __init__(self, content: bytes, columns: ColumnSorter, task: Task) -> None:
        self._content, self._columns, self._task = content, columns, task
        for start, kind in _OTHER_FILES.items():
            if content.startswith(start):
                raise InputError(f"it is {kind}")
        opening = self._text().read(LONGEST_LINE)
        if "\0" in opening.partition("\n")[0]:
            raise InputError("it is not text")
        self._items = self._document() if opening.lstrip()[:1] in ("[", "{") else None
        self._header = None if self._items else self._find_header()
        self.unit = "line" if self._items is None else "item"
        self.header_line = self._header and self._header.line

    def __iter__(self) -> Iterator[Record]:
        if self._items is not None:
            return map(Record, itertools.count(1), map(_from_item, self._items))
        return self._rows(self._header) if self._header else self._lines()

    def _text(self) -> io.TextIOWrapper:
        """Opens the file as text. A byte that is no text spoils its own line alone."""
        encoding = json.detect_encoding(self._content)
        return io.TextIOWrapper(io.BytesIO(self._content), encoding, "replace")

    def _document(self) -> list[Any] | None:
        try:
            whole = json.loads(self._content, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            return None
        if isinstance(whole, list):
            return whole
        lists = [
            k for k, x in whole.items() if isinstance(x, list) and x and isinstance(x[0], dict)
        ]
        if not lists or self._columns.make_a_problem(list(whole)):
            return [whole]
        if len(lists) > 1:
            raise InputError(f"it holds several lists, {lists[0]!r} and {lists[1]!r}. Keep one")
        return whole[lists[0]]

    def _lines(self) -> Iterator[Record]:
        for number, line in enumerate(self._text(), 1):
            if line.strip(_BLANK):
                yield Record(number, _bounded(line.rstrip("\n").lstrip(_MARK)))

    def _rows(self, header: _Header) -> Iterator[Record]:
        taken: list[str] = []

        def lines() -> Iterator[str]:
            for line in itertools.islice(self._text(), header.line, None):
                taken.append(line)
                yield line[: LONGEST_LINE + 1].lstrip(_MARK)

        dialect: dict[str, Any] = {"delimiter": header.delimiter, "skipinitialspace": True}
        reader, number = csv.reader(lines(), **dialect), header.line + 1
        while True:
            content: Row | InputError
            try:
                content = _row(header, [cell.strip() for cell in next(reader)])
                if len(taken) > 1:  # A quote that is never closed would swallow the rows below.
                    next(csv.reader(taken, strict=True, **dialect))
            except StopIteration:
                return
            except csv.Error:
                content = InputError(f"A quote opens in it, and takes in {len(taken):,} lines.")
            text = "".join(taken)
            if text.strip(_BLANK) and not _RULE.fullmatch(text):
                yield Record(number, content if len(text) <= LONGEST_LINE else _bounded(text))
            number += len(taken)
            taken.clear()

    def _find_header(self) -> _Header | None:
        """Finds a table's header.

        What stands above it is a title, unless that has a problem of any task.
        """
        found = None
        for number, line in itertools.islice(self._lines(), _MAX_TITLE_LINES):
            if not isinstance(line, str) or line.lstrip().startswith("{"):
                break
            record = _row(found, cells_of(line, found.delimiter)) if found else line
            with contextlib.suppress(InputError):
                if not isinstance(record, InputError):
                    text = read_record(record, self._columns, self._task)[0]
                    if self._task.reads(text) or _ANY_SUM.fullmatch(line):
                        break
            for delimiter in sorted(DELIMITERS, key=lambda x: x not in line):
                # An earlier one was a title such as "Question".
                if self._columns.make_a_problem(names := cells_of(line, delimiter)):
                    found = _Header(number, delimiter, names)
                    break
        self._columns.used.clear()
        self._columns.ignored.clear()
        return found


def _bounded(line: str) -> str | InputError:
    if len(line) > LONGEST_LINE:
        return InputError(f"It is past the limit of {LONGEST_LINE:,} characters.")
    return line


def _row(header: _Header, cells: list[str]) -> Row | InputError:
    if any(cells[len(header.names) :]):
        return InputError(
            f"It has {len(cells)} cells, and the header {len(header.names)}. Put quotes round a "
            f"cell that holds {header.delimiter!r}."
        )
    return [(name, _INERT.sub("", cell)) for name, cell in zip(header.names, cells, strict=False)]


def _from_item(item: Any) -> str | Row | InputError:
    if isinstance(item, dict):
        return row_of(item)
    return _bounded("\t".join(map(str, item)) if isinstance(item, list) else str(item))
