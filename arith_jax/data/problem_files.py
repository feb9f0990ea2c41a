"""A file of problems, as people save them. docs/problem-files.md lists the forms."""

import array
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from arith_jax.config.schema import CHOICES
from arith_jax.data.problem_columns import Columns
from arith_jax.data.problem_lines import Stated, read_record, require_right, units_last
from arith_jax.data.problem_records import Records
from arith_jax.data.reading import read_problem
from arith_jax.errors import InputError, unknown
from arith_jax.storage import paths
from arith_jax.tasks.base import Problem, Task
from arith_jax.types import PathLike

MOST_BYTES = 2**28
MOST_LINES = 10**7
_LISTED = 20
_SURVEYED = 2_000
_FEW = 0.1
_BARE_ANSWER = re.compile(r"\s*(?:A: ?)?(-?[0-9]+)\s*")


class Entry(NamedTuple):
    """A problem, and the line of its file on which it stands."""

    line: int
    problem: Problem


class Reading(NamedTuple):
    """How the user asks for a file to be read."""

    skip_bad_lines: bool = False
    units_first: str = ""
    columns: str = ""
    prefix: str = "--"
    """Of these options' names, in a message."""


class ProblemFile:
    """It may be read many times, and holds only the file's bytes or its JSON document."""

    def __init__(self, path: PathLike, task: Task, reading: Reading) -> None:
        self.path, self._task, self._reading = paths.path_of(path), task, reading
        self._reversible = getattr(task, "base", 17) <= 16
        if reading.units_first not in CHOICES["data.units_first"]:
            raise unknown("units_first", str(reading.units_first), ("answer", "all"))
        if reading.units_first and not self._reversible:
            raise InputError("units_first is for numbers with one character to a digit.")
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
        self._columns = Columns(task, reading.columns, f"{reading.prefix}columns")
        try:
            self._records = Records(self.content, self._columns, task)
        except InputError as error:
            raise InputError(f"Cannot read {self.path}: {error}.") from error
        self.report: dict[str, Any] = {}
        """What the last whole reading found beside problems."""

    def __iter__(self) -> Iterator[Entry]:
        hashes, answers, skipped, examples = array.array("q"), 0, 0, []
        for number, stated in self._stated():
            found = self._problem(stated, self._reading.units_first)
            if isinstance(found, Problem):
                assert isinstance(stated, tuple)
                hashes.append(hash(found))
                answers += bool(stated[1])
                yield Entry(number, found)
                continue
            if not skipped:
                self._stop_unless_skipping(f"{self._records.unit} {number}: {found}")
            skipped += 1
            examples += [{"line": number, "cause": str(found)}] * (skipped <= _LISTED)
        if not hashes:
            cause = " Line {line}: {cause}".format(**examples[0]) if examples else ""
            raise InputError(f"{self.path} holds no problem that can be read.{cause}")
        self._columns.require_all_found()
        self.report = {
            "problems": len(hashes),
            "duplicates": len(hashes) - len(np.unique(hashes)),
            "with_answers": answers,
            "header_line": self._records.header_line,
            "columns": self._columns.used,
            "ignored_columns": list(self._columns.ignored),
            "units_first": self._reading.units_first or None,
            "skipped": skipped,
            "skipped_lines": examples,
        }

    def _stated(self) -> Iterator[tuple[int, Stated | InputError]]:
        """A line that is only a number answers the problem above it."""
        waiting: tuple[int, Stated] | None = None
        for number, content in self._records:
            bare = isinstance(content, str) and _BARE_ANSWER.fullmatch(content)
            if waiting:
                (line, (text, _)), waiting = waiting, None
                yield line, (text, bare[1] if bare else "")
                if bare:
                    continue
            try:
                if isinstance(content, InputError):
                    raise content
                stated = read_record(content, self._columns, self._task)
            except InputError as error:
                yield number, error
                continue
            if not (stated[1] or bare) and self._task.operand_count > 1:
                waiting = number, stated
            else:
                yield number, stated
        if waiting:
            yield waiting

    def _problem(self, stated: Stated | InputError, units_first: str) -> Problem | InputError:
        if isinstance(stated, InputError):
            return stated
        try:
            text, answer = units_last(stated, units_first, self._task)
            problem = read_problem(self._task, text)
            if answer:
                require_right(self._task, problem, answer)
        except InputError as error:
            return error
        return problem

    def _stop_unless_skipping(self, cause: str) -> None:
        """Skipping never hides another order of digits: other problems would be scored."""
        sample = [stated for _, stated in itertools.islice(self._stated(), _SURVEYED)]
        own, prefix = self._reading.units_first, self._reading.prefix
        bad = {
            order: sum(isinstance(self._problem(x, order), InputError) for x in sample)
            for order in CHOICES["data.units_first"][: 3 if self._reversible else 1]
        }
        best = min(bad, key=bad.__getitem__)
        if 2 * bad[best] < bad[own]:
            what = {"answer": "answers", "all": "numbers"}.get(best)
            remedy = f"Its {what} are written units first: pass {prefix}units_first={best}."
            remedy = remedy if best else f"It reads rightly without {prefix}units_first."
        elif self._reading.skip_bad_lines:
            return
        elif bad[own] <= _FEW * len(sample):
            remedy = f"To skip and count such lines, use {prefix}skip_bad_lines."
        else:
            remedy = f"Of its first {len(sample):,} records, {bad[own]:,} cannot be used."
        raise InputError(f"{self.path}, {cause} {remedy}")
