"""Splits of which a part comes from a user's files."""

import copy
import hashlib
from typing import Any

from arith_jax.data.problem_files import ProblemFile, Reading
from arith_jax.data.space import Space
from arith_jax.data.splits import Splits, draw_splits
from arith_jax.errors import InputError, quoted
from arith_jax.tasks.base import Problem


def read_splits(space: Space, seed: int) -> tuple[Splits, dict[str, Any]]:
    """Duplicates stay, as weights. Test problems that training has are left out of the test."""
    options = copy.deepcopy(space.options)
    train, train_report = _read(space, options.train_file)
    test, test_report = _read(space, options.test_file)
    if train:
        options.train_size = 0
    drawn = draw_splits(space.task, options, seed)
    train, test = train or drawn.train, test or drawn.test
    trained = set(train)
    fresh = [problem for problem in test if problem not in trained]
    if not fresh:
        raise InputError("Training holds every test problem. Name others with data.test_file.")
    report = {"train_file": train_report, "test_file": test_report}
    report_overlap = {"overlap": len(test) - len(fresh), "tested": len(fresh)}
    beyond = [problem for problem in drawn.ood if problem not in trained]
    return Splits(train, fresh, beyond), {**report, **report_overlap}


def describe_data(report: dict[str, Any]) -> str:
    lines = [
        "data.{key}: {problems:,} problems, {duplicates:,} of them duplicates; {skipped:,} bad "
        "lines skipped.".format(key=key, **report[key])
        for key in ("train_file", "test_file")
        if report[key]
    ]
    overlap = "{overlap:,} test problems are in training too, and left out. {tested:,} are tested."
    return "\n".join([*lines, overlap.format(**report)])


def _read(space: Space, path: str) -> tuple[list[Problem], dict[str, Any] | None]:
    if not path:
        return [], None
    options, longest = space.options, max(space.widths)
    reading = Reading(
        options.skip_bad_lines,
        options.units_first,
        options.columns,
        options.pattern,
        "--config.data.",
    )
    file = ProblemFile(path, space.task, reading)
    problems = []
    for line, problem in file:
        if problem.length > longest:
            raise InputError(
                f"{file.path}, line {line}: {quoted(space.task.write_problem(problem))} has a "
                f"length of {problem.length:,}, and data.digits is {longest}. Raise that key."
            )
        problems.append(problem)
    texts = "\n".join(map(space.task.write_problem, problems))
    return problems, file.report | {"sha256": hashlib.sha256(texts.encode()).hexdigest()}
