"""A file of problems, as people save them. docs/problem-files.md lists the forms."""

import array
import copy
import itertools
import re
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from arith_jax.config.keys import KEYS
from arith_jax.data.labels import labelled
from arith_jax.data.problem_columns import ColumnSorter
from arith_jax.data.problem_lines import (
    DELIMITERS,
    Stated,
    cells_of,
    read_record,
    require_right,
    units_last,
)
from arith_jax.data.problem_pattern import Pattern
from arith_jax.data.problem_records import Record, Records
from arith_jax.data.reading import read_answer, read_problem
from arith_jax.errors import InputError, unknown
from arith_jax.storage import paths
from arith_jax.tasks.base import Problem, Task
from arith_jax.types import PathLike

MAX_BYTES = 2**28
MAX_LINES = 10**7
_LISTED = 20
_SURVEYED, _TRIED, _MAX_COLUMNS = 2_000, 50, 6
_FEW = 0.1
_BARE_ANSWER = re.compile(r"\s*(?:A: ?)?(-?[0-9]+)\s*")
_ON_TWO_LINES = r"{problem}\n{answer}"
_WORDINGS = (
    *("{problem},{answer}", "{problem};{answer}", "{problem}|{answer}", "{problem} _{answer}"),
    *("{answer} {problem}", "{answer},{problem}", _ON_TWO_LINES),
)
_ON_PURPOSE = " To train on wrong answers on purpose, pass --config.data.labels=given."


class Entry(NamedTuple):
    """Holds a problem, and the line of its file on which it stands."""

    line: int
    problem: Problem


class Reading(NamedTuple):
    """Holds the user's options for reading a file."""

    skip_bad_lines: bool = False
    units_first: str = ""
    columns: str = ""
    pattern: str = ""
    prefix: str = "--"
    """Of these options' names, in a message."""
    labels: str = ""
    """For a training file, `data.labels`. Answers that are `given` need not be right."""


class ProblemFile:
    """Reads the problems of a file, as often as asked. It keeps only the file's content."""

    def __init__(self, path: PathLike, task: Task, reading: Reading) -> None:
        self.path, self._task, self._reading = paths.path_of(path), task, reading
        self._reversible = getattr(task, "base", 17) <= 16
        if reading.units_first not in KEYS["data.units_first"].choices:
            raise unknown("units_first", str(reading.units_first), ("answer", "all"))
        if reading.units_first and not self._reversible:
            raise InputError("units_first is for numbers with one character to a digit.")
        if not self.path.is_file():
            raise InputError(f"There is no problem file {self.path}.")
        self.content = b""
        if self.path.stat().length <= MAX_BYTES:
            with paths.open_bytes(self.path, "rb") as file:
                self.content = file.read(MAX_BYTES + 1)
        if max(self.path.stat().length, len(self.content)) > MAX_BYTES:
            raise InputError(f"{self.path} is past the limit of {MAX_BYTES:,} bytes. Split it.")
        if max(map(self.content.count, (b"\n", b"\r"))) > MAX_LINES:
            raise InputError(f"{self.path} is past the limit of {MAX_LINES:,} lines. Split it.")
        option = f"{reading.prefix}pattern"
        self._pattern = Pattern(reading.pattern, task, option) if reading.pattern else None
        self._needs_answers = False
        """Whether a record without an answer is a fault, since its table has a column of them."""
        self._cut(reading.columns)
        if answers := self._column_of_answers():
            self._cut(answers)
        if not task.writes_numbers:
            self._sample(_SURVEYED)  # This shows which columns of labels hold answers.
            if any(isinstance(x, tuple) and x[1] for x in self._sample(_SURVEYED)):
                first = (x.content for x in itertools.islice(self._records, _SURVEYED))
                self._needs_answers = any(
                    not isinstance(x, str) or "\t" in x or x[:1] == "{" for x in first
                )
            else:
                self._require_no_answer_lines()
        self.report: dict[str, Any] = {}
        """What the last whole reading found beside problems."""

    def __iter__(self) -> Iterator[Entry]:
        hashes, answers, skipped, examples = array.array("q"), 0, 0, []
        if self._reading.labels == "given":  # No answer is then refused, whatever its order.
            self._require_the_right_order()
        for number, stated in self._stated():
            found = self._problem(stated, self._reading.units_first, self._reading.labels)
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

    def _cut(self, columns: str) -> None:
        self._columns = ColumnSorter(self._task, columns, f"{self._reading.prefix}columns")
        try:
            self._records = Records(self.content, self._columns, self._task)
        except InputError as error:
            raise InputError(f"Cannot read {self.path}: {error}.") from error

    def _sample(self, size: int) -> list[Stated | InputError]:
        return [stated for _, stated in itertools.islice(self._stated(), size)]

    def _faults(self, sample: list[Stated | InputError]) -> dict[str, int]:
        """Counts the records that cannot be used, under each order of digits."""
        return {
            order: sum(isinstance(self._problem(x, order), InputError) for x in sample)
            for order in KEYS["data.units_first"].choices[: 3 if self._reversible else 1]
        }

    def _reads_with(self, columns: str, pattern: str = "") -> bool:
        """Tells whether, read so, nearly all first records are right in some order of digits."""
        trial = copy.copy(self)
        trial._cut(columns)
        trial._pattern = Pattern(pattern, self._task, "") if pattern else self._pattern
        sample = trial._sample(_TRIED)
        return min(trial._faults(sample).values()) <= _FEW * len(sample) > 0

    def _pattern_that_reads(self) -> str | None:
        """Returns a `pattern` that reads the file, if it has a usual but unguessed wording."""
        if self._pattern or self._records.header_line:
            return None
        trials = (x for x in _WORDINGS if self._reads_with(self._reading.columns, x))
        return next(trials, None)

    def _require_no_answer_lines(self) -> None:
        """Refuses a file in which every second line may be an answer, or else a problem."""
        task, first = self._task, [x.content for x in itertools.islice(self._records, _SURVEYED)]
        if self._pattern or task.operand_count > 1 or not all(isinstance(x, str) for x in first):
            return

        def answers(above: Any, line: Any) -> bool:
            if not task.reads(above):
                return False
            problem, given = task.read_problem(above), read_answer(task, line) or ()
            is_label = task.classifies and len(given) == 1 < problem.length
            return is_label or given in task.right_answers(problem)

        pairs = list(zip(first[::2], first[1::2], strict=False))
        if 2 * sum(itertools.starmap(answers, pairs)) <= len(pairs):
            return
        ways = {
            _ON_TWO_LINES: "to read them as answers",
            "{problem}": "to read each line as a problem",
        }
        option, columns = f"{self._reading.prefix}pattern", self._reading.columns
        reading = [x for x in ways if self._reads_with(columns, x)]
        advice = [f"{option}='{x}' {ways[x]}" for x in reading]
        wrong = "" if _ON_TWO_LINES in reading else " Some of those would be wrong."
        raise InputError(
            f"In {self.path}, every second line looks like the answer to the line above it.{wrong}"
            + f" Pass {', or '.join(advice)}." * bool(advice)
        )

    def _column_of_answers(self) -> str | None:
        """Returns `columns` with one more, if a column that no name gave away holds the answers.

        Left out, it would hide that the file is written units first.
        """
        sample, given = self._sample(_TRIED), self._reading.columns
        if any(isinstance(stated, tuple) and stated[1] for stated in sample):
            return None
        filled = (x for x, full in self._columns.filled.items() if full and "," not in x)
        trials = (
            f"{given},answer={name}".lstrip(",") for name in itertools.islice(filled, _MAX_COLUMNS)
        )
        return next(filter(self._reads_with, list(trials)), None)

    def _columns_of_an_unknown_header(self) -> str | None:
        """Returns the `columns` that read the file, if it has a header of unknown names."""
        first = next(iter(self._records)).content
        if not isinstance(first, str) or self._pattern or self._task.reads(first):
            return None
        names = max((cells_of(first, x) for x in DELIMITERS), key=len)[:_MAX_COLUMNS]
        if not all(re.match(r"[^\W\d][^,=]*$", name) and name.isprintable() for name in names):
            return None
        trials = (
            ",".join(map("=".join, zip(fields, chosen, strict=True)))
            for fields in (("a", "b", "answer"), ("problem", "answer"), ("problem",), ("a", "b"))
            for chosen in itertools.permutations(names, len(fields))
        )
        return next(filter(self._reads_with, trials), None)

    def _stated(self) -> Iterator[tuple[int, Stated | InputError]]:
        """Yields what each line states. A lone number answers the problem above it."""
        waiting: tuple[int, Stated] | None = None
        for number, content in self._joined_records():
            bare = isinstance(content, str) and _BARE_ANSWER.fullmatch(content)
            if waiting:
                (line, (text, _)), waiting = waiting, None
                yield line, (text, bare[1] if bare else "")
                if bare:
                    continue
            try:
                if isinstance(content, InputError):
                    raise content
                stated = read_record(content, self._columns, self._task, self._pattern)
            except InputError as error:
                yield number, error
                continue
            if not (stated[1] or bare) and self._task.operand_count > 1:
                waiting = number, stated
            else:
                yield number, stated
        if waiting:
            yield waiting

    def _joined_records(self) -> Iterator[Record]:
        """Yields the records. Under a pattern of several lines, it joins that many into each."""
        records, count = iter(self._records), self._pattern.lines if self._pattern else 1
        if count == 1:
            yield from records
            return
        while some := list(itertools.islice(records, count)):
            texts = [x.content for x in some if isinstance(x.content, str)]
            yield from (
                [Record(some[0].number, "\n".join(texts))] if len(texts) == len(some) else some
            )

    def _problem(
        self, stated: Stated | InputError, units_first: str, labels: str = ""
    ) -> Problem | InputError:
        if isinstance(stated, InputError):
            return stated
        try:
            text, answer = units_last(stated, units_first, self._task)
            problem = read_problem(self._task, text)
            if self._needs_answers and not answer:
                raise InputError("It has no answer, though other rows have one.")
            if labels == "given":
                return labelled(self._task, problem, answer)
            if answer:
                require_right(self._task, problem, answer, _ON_PURPOSE if labels else "")
        except InputError as error:
            return error
        return problem

    def _better_order(self, bad: dict[str, int]) -> str | None:
        """Returns advice if, by these counts of faults, the digits stand in another order."""
        best, prefix = min(bad, key=bad.__getitem__), self._reading.prefix
        if 2 * bad[best] >= bad[self._reading.units_first]:
            return None
        if not best:
            return f"It reads rightly without {prefix}units_first."
        what = {"answer": "answers", "all": "numbers"}[best]
        return f"Its {what} are written units first: pass {prefix}units_first={best}."

    def _require_the_right_order(self) -> None:
        if advice := self._better_order(self._faults(self._sample(_SURVEYED))):
            raise InputError(
                f"Most answers in {self.path} are right only if turned round. {advice}"
            )

    def _stop_unless_skipping(self, cause: str) -> None:
        """Refuses a bad line unless skipping is on. Another order of digits is never skipped."""
        own, prefix = self._reading.units_first, self._reading.prefix
        sample = self._sample(_SURVEYED)
        bad = self._faults(sample)
        if columns := self._columns_of_an_unknown_header():
            remedy = f"Its first line is a header: pass {prefix}columns={shlex.quote(columns)}."
        elif advice := self._better_order(bad):
            remedy = advice
        elif bad[own] > _FEW * len(sample) and (pattern := self._pattern_that_reads()):
            remedy = f"Its wording is read with {prefix}pattern={shlex.quote(pattern)}."
        elif self._reading.skip_bad_lines:
            return
        elif bad[own] <= _FEW * len(sample) or self._reading.labels == "given":
            remedy = f"To skip and count such lines, use {prefix}skip_bad_lines."
        else:
            remedy = f"Of its first {len(sample):,} records, {bad[own]:,} cannot be used."
            if self._task.writes_numbers:  # Sums are often published within sentences.
                remedy += f" A wording with more words can be described with {prefix}pattern."
        raise InputError(f"{self.path}, {cause} {remedy}")
