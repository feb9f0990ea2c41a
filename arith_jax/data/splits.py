"""Draws the train, test and out-of-distribution (OOD) splits, which share no problem."""

from collections.abc import Callable, Set
from typing import NamedTuple, TypeVar

from ml_collections import ConfigDict

from arith_jax.data.space import Rng, Space
from arith_jax.errors import InputError
from arith_jax.tasks.base import Problem, Task

T = TypeVar("T")
MAX_ENUMERATED = 250_000
_MAX_REPEATS = 20_000
_PATIENCE = 30


class Splits(NamedTuple):
    """Xu et al. call them D1, D2 and D3."""

    train: list[Problem]
    test: list[Problem]
    """Other problems from the training distribution."""
    ood: list[Problem]
    """Problems beyond it, mostly longer ones."""


def draw_splits(
    task: Task, options: ConfigDict, seed: int, withheld: Set[Problem] = frozenset()
) -> Splits:
    """Draws the three splits, which avoid the `withheld` problems.

    Memory grows with the number of problems drawn, not with the space they come from.
    """
    space = Space.checked(task, options)
    near, far, tested = Rng((seed, 0)), Rng((seed, 1)), options.test_size
    if options.train_fraction:
        every = _every_problem(space, near)
        drawn = [problem for problem in every if problem not in withheld]
        tested = len(drawn) - round(options.train_fraction * len(every))
        if not 0 < tested < len(drawn):
            raise InputError(
                f"data.train_fraction leaves a split of {len(drawn):,} problems empty."
            )
    else:
        keys, total = "data.train_size + data.test_size", options.train_size + tested
        _require_enough(keys, total, options.digits, space.count_in_range())
        # The test split comes first, so that runs with more or less training data share it.
        drawn = distinct(space.stream(near), total, withheld.__contains__)
    if options.sampling == "lengths" or options.train_fraction:
        # The few short problems all come early, and must not all go to the test split.
        drawn = [drawn[index] for index in near.permutation(len(drawn))]
    beyond = min(tested, options.test_size) if options.ood_digits else 0
    if beyond:
        _require_enough("data.test_size", beyond, options.ood_digits, space.count_beyond())
    ood = distinct(space.stream(far, beyond=True), beyond, withheld.__contains__) if beyond else []
    return Splits(train=drawn[tested:], test=drawn[:tested], ood=ood)


def distinct(
    draw: Callable[[], Problem],
    size: int,
    taken: Callable[[Problem], bool] = lambda problem: False,
) -> list[Problem]:
    """Refuses a size that the problems cannot fill, whatever the task says of their number."""
    problems = until_exhausted(draw, size, taken)
    if len(problems) < size:
        raise InputError(
            f"Only {len(problems):,} different problems came up, and {size:,} are needed. Lower "
            "data.alpha, data.train_size or data.test_size, or set data.train_fraction."
        )
    return problems


def until_exhausted(draw: Callable[[], T], size: int, taken: Callable[[T], bool]) -> list[T]:
    """Draws `size` different problems that are not `taken`, or fewer if no more come up."""
    problems: dict[T, None] = {}
    repeats = 0
    while len(problems) < size:
        problem = draw()
        if problem in problems or taken(problem):
            repeats += 1
        else:
            problems[problem], repeats = None, 0
        # If there were enough problems, a new one would be due every size / missing draws.
        if repeats >= _MAX_REPEATS and repeats * (size - len(problems)) >= _PATIENCE * size:
            break
    return list(problems)


def _every_problem(space: Space, rng: Rng) -> list[Problem]:
    """Lists all problems.

    A task that has its own `draw` may have far fewer than its symbols could spell.
    """
    count, draw, problems = space.count_in_range(), space.stream(rng), dict[Problem, None]()
    repeats = 0
    while len(problems) < count and repeats < max(_MAX_REPEATS, _PATIENCE * len(problems)):
        known = len(problems)
        problems[draw()] = None
        repeats = 0 if len(problems) > known else repeats + 1
        if len(problems) > MAX_ENUMERATED:
            raise InputError(
                f"data.train_fraction is for at most {MAX_ENUMERATED:,} problems, and there are "
                "more. Use data.train_size."
            )
    return list(problems)


def _require_enough(keys: str, wanted: int, digits: int, count: int) -> None:
    if wanted > count:
        raise InputError(
            f"{keys} asks for {wanted:,} different problems, but these {digits}-digit operands "
            f"give only {count:,}."
        )
