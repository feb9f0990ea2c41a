"""A file of problems, as people save them. docs/problem-files.md lists the forms."""

import contextlib
import io
import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from arith_jax.data.problem_lines import DELIMITERS, Header, read_line, require_right
from arith_jax.data.reading import read_problem
from arith_jax.errors import InputError
from arith_jax.storage import paths
from arith_jax.tasks.base import Problem, Task
from arith_jax.types import PathLike

MOST_BYTES = 2**28
MOST_LINES = 10**7
LONGEST_LINE = 100_000
_MOST_TITLE_LINES = 20
_LISTED = 20
_BLANK = f'{DELIMITERS}"\N{ZERO WIDTH NO-BREAK SPACE}\N{NO-BREAK SPACE}\x1a \n'


class Entry(NamedTuple):
    """A problem, and the line of its file on which it stands."""

    line: int
    problem: Problem


class ProblemFile:
    """It may be read many times, and holds only the file's bytes."""

    def __init__(self, path: PathLike, task: Task, skip_with: str | None) -> None:
        """`skip_with` names the option that would skip bad lines. With None, they are skipped."""
        self.path, self._task, self._skip_with = paths.path_of(path), task, skip_with
        if not self.path.is_file():
            raise InputError(f"There is no problem file {self.path}.")
        self.content = b""
        if self.path.stat().length <= MOST_BYTES:
            with paths.open_bytes(self.path, "rb") as file:
                self.content = file.read(MOST_BYTES + 1)
        if max(self.path.stat().length, len(self.content)) > MOST_BYTES:
            raise InputError(f"{self.path} is past the limit of {MOST_BYTES:,} bytes. Split it.")
        if max(map(self.content.count, (b"\n", b"\r"))) > MOST_LINES:
            raise InputError(f"{self.path} is past the limit of {MOST_LINES:,} lines. Split it.")
        self.report: dict[str, Any] = {}
        """What the last whole reading found beside problems."""

    def __iter__(self) -> Iterator[Entry]:
        task, (header, start) = self._task, self._header()
        problems, stated, skipped, examples = 0, 0, 0, []
        for number, line in self._lines():
            if number <= start:
                continue
            try:
                if len(line) > LONGEST_LINE:
                    raise InputError(f"It is past the limit of {LONGEST_LINE:,} characters.")
                text, answer = read_line(line, header, task)
                problem = read_problem(task, text)
                if answer:
                    require_right(task, problem, answer)
            except InputError as error:
                if self._skip_with:
                    raise InputError(
                        f"{self.path}, line {number}: {error} To skip and count such lines, use "
                        f"{self._skip_with}."
                    ) from error
                skipped += 1
                examples += [{"line": number, "cause": str(error)}] * (skipped <= _LISTED)
                continue
            problems, stated = problems + 1, stated + bool(answer)
            yield Entry(number, problem)
        if not problems:
            cause = " Line {line}: {cause}".format(**examples[0]) if examples else ""
            raise InputError(f"{self.path} holds no problem that can be read.{cause}")
        self.report = {"problems": problems, "with_answers": stated, "header_line": start or None}
        self.report |= {"skipped": skipped, "skipped_lines": examples}

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Those that are not blank. A byte that is no text spoils its own line alone."""
        encoding = json.detect_encoding(self.content)
        for number, line in enumerate(
            io.TextIOWrapper(io.BytesIO(self.content), encoding, "replace"), 1
        ):
            if line.strip(_BLANK):
                yield number, line.rstrip("\n").lstrip("\N{ZERO WIDTH NO-BREAK SPACE}")

    def _header(self) -> tuple[Header | None, int]:
        """With its line's number. What stands above it is a title, unless that has a problem."""
        task = self._task
        found: tuple[Header | None, int] = None, 0
        for number, line in itertools.islice(self._lines(), _MOST_TITLE_LINES):
            if len(line) > LONGEST_LINE or line.lstrip().startswith("{"):
                break
            with contextlib.suppress(InputError):
                if task.reads(read_line(line, found[0], task)[0]):
                    break
            if header := Header.read(line):  # An earlier one was a title such as "Question".
                found = header, number
        return found
