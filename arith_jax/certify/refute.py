"""Finds by free generation which problems go wrong, and shortens them."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from arith_jax.inference.answerer import Model
from arith_jax.tasks.base import Problem, Task
from arith_jax.tasks.digits import number

_MAX_TRIED_IN_ORDER = 30_000


def shortened(model: Model, problem: Problem, longest: float = math.inf) -> Problem:
    """Drops symbols while it stays wrong, and then tries the shortest problems in order."""
    task = model.experiment.task
    while shorter := shortest_wrong(model, _with_symbols_dropped(task, problem)):
        problem = shorter
    remaining = _MAX_TRIED_IN_ORDER
    for size in range(task.operand_count, _size(problem)):
        problems = list(itertools.islice(_of_size(task, size, longest), remaining))
        if shorter := shortest_wrong(model, problems):
            return shorter
        remaining -= len(problems)
    return problem


def shortest_wrong(model: Model, problems: Iterable[Problem]) -> Problem | None:
    """Generates the problems' answers, and returns the shortest problem whose answer is wrong."""
    ordered = sorted(set(problems), key=lambda problem: (_size(problem), problem))
    pairs = zip(ordered, model.complete(ordered), strict=True)
    return next((problem for problem, done in pairs if not done.correct), None)


def _size(problem: Problem) -> int:
    return sum(map(len, problem.operands))


def _with_symbols_dropped(task: Task, problem: Problem) -> Iterator[Problem]:
    """Yields the problem without each run of columns, in one operand or in all."""
    everyone = range(task.operand_count)
    for start, stop in itertools.combinations(range(problem.length + 1), 2):
        for chosen in (everyone, *([index] for index in everyone)):
            operands = [
                (x[::-1][:start] + x[::-1][stop:])[::-1] if index in chosen else x
                for index, x in enumerate(problem.operands)
            ]
            shorter = Problem(tuple(map(number, operands) if task.writes_numbers else operands))
            if all(shorter.operands) and _size(shorter) < _size(problem):
                yield shorter


def _of_size(task: Task, size: int, longest: float) -> Iterator[Problem]:
    """Yields every problem with this many symbols in all, and no operand longer than `longest`."""
    for cuts in itertools.combinations(range(1, size), task.operand_count - 1):
        if max(np.diff((0, *cuts, size))) > longest:
            continue
        for symbols in itertools.product(task.symbols, repeat=size):
            operands = tuple(symbols[a:b] for a, b in itertools.pairwise((0, *cuts, size)))
            if not task.writes_numbers or operands == tuple(map(number, operands)):
                yield Problem(operands)
