"""Splits of which a part comes from a user's files."""

import copy
import hashlib
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from arith_jax.data.labels import IN_MEMORY, is_true, labels_of
from arith_jax.data.problem_files import ProblemFile, Reading
from arith_jax.data.space import Space
from arith_jax.data.splits import Splits, draw_splits
from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Problem, Task


class Given(NamedTuple):
    """Holds the problems of the user's files, and what reading each file found."""

    train: list[Problem]
    test: list[Problem]
    report: dict[str, Any]


def read_given(space: Space, in_memory: Sequence[Problem] = ()) -> Given:
    """Reads the config's files. Problems `in_memory` stand in for the training file."""
    options = space.options
    train, train_report = (
        _given(space, in_memory) if in_memory else _read(space, options.train_file, options.labels)
    )
    test, test_report = _read(space, options.test_file)
    return Given(train, test, {"train_file": train_report, "test_file": test_report})


def complete_splits(
    space: Space, seed: int, given: Given, withheld: Set[Problem]
) -> tuple[Splits, dict[str, Any]]:
    """Draws the splits that no file gives, without the `withheld` problems.

    Duplicates stay, as weights. Test problems that training has are left out of the test.
    """
    options = copy.deepcopy(space.options)
    if given.train:
        options.train_size = 0
    drawn = draw_splits(space.task, options, seed, withheld)
    train, test = given.train or drawn.train, given.test or drawn.test
    trained = set(train)
    fresh = [problem for problem in test if problem not in trained]
    if not fresh:
        raise InputError("Training holds every test problem. Name others with data.test_file.")
    report_overlap = {"overlap": len(test) - len(fresh), "tested": len(fresh)}
    beyond = [problem for problem in drawn.ood if problem not in trained]
    return Splits(train, fresh, beyond), given.report | report_overlap


def describe_data(report: dict[str, Any]) -> str:
    lines = [
        "data.{key}: {problems:,} problems, {duplicates:,} of them duplicates; {skipped:,} bad "
        "lines skipped.".format(key=key, **report[key])
        for key in ("train_file", "test_file")
        if report[key]
    ]
    if (wrong := (report["train_file"] or {}).get("wrong_labels")) is not None:
        lines[0] += f" It trains on the given labels, of which {wrong:,} are wrong."
    overlap = "{overlap:,} test problems are in training too, and left out. {tested:,} are tested."
    return "\n".join([*lines, overlap.format(**report)])


def _read(space: Space, path: str, labels: str = "") -> tuple[list[Problem], dict[str, Any] | None]:
    if not path:
        return [], None
    if path == IN_MEMORY:
        raise InputError("This run's labels came from Python. Pass them to train_run again.")
    options = space.options
    wording = options.units_first, options.columns, options.pattern
    file = ProblemFile(
        path, space.task, Reading(options.skip_bad_lines, *wording, "--config.data.", labels)
    )
    problems = [_in_range(space, problem, f"{file.path}, line {line}") for line, problem in file]
    return problems, file.report | _summary(space.task, problems)


def _given(space: Space, problems: Sequence[Problem]) -> tuple[list[Problem], dict[str, Any]]:
    kept = [_in_range(space, problem, "Among the labels") for problem in problems]
    counts = {"problems": len(kept), "duplicates": len(kept) - len(set(kept)), "skipped": 0}
    return kept, counts | _summary(space.task, kept)


def _in_range(space: Space, problem: Problem, place: str) -> Problem:
    if problem.length > (longest := max(space.widths)):
        raise InputError(
            f"{place}: {quoted(space.task.write_problem(problem))} has a length of "
            f"{problem.length:,}, and data.digits is {longest}. Raise that key."
        )
    return problem


def _summary(task: Task, problems: Sequence[Problem]) -> dict[str, Any]:
    """Returns the hash of the problems and of any labels, and how many of those are wrong."""
    labels = labels_of(task, problems)
    texts = "\n".join([*map(task.write_problem, problems), *labels])
    summary: dict[str, Any] = {"sha256": hashlib.sha256(texts.encode()).hexdigest()}
    if labels:
        summary["wrong_labels"] = sum(not is_true(task, x) for x in problems)
    return summary
