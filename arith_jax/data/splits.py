"""Draws the train, test and out-of-distribution (OOD) splits, which share no problem."""

from collections.abc import Callable
from typing import NamedTuple

from ml_collections import ConfigDict

from arith_jax.data.space import Rng, Space
from arith_jax.errors import InputError
from arith_jax.tasks.base import Problem, Task

_MOST_REPEATS = 20_000


class Splits(NamedTuple):
    """Xu et al. call them D1, D2 and D3."""

    train: list[Problem]
    test: list[Problem]
    """Other problems from the training distribution."""
    ood: list[Problem]
    """Problems beyond it, mostly longer ones."""


def draw_splits(task: Task, options: ConfigDict, seed: int) -> Splits:
    """Memory grows with the number of problems drawn, not with the space they come from."""
    space = Space.checked(task, options)
    tested, total = options.test_size, options.train_size + options.test_size
    for keys, wanted, digits, count in [
        ("data.train_size + data.test_size", total, options.digits, space.count_in_range()),
        ("data.test_size", tested, options.ood_digits, space.count_beyond()),
    ]:
        if wanted > count:
            raise InputError(
                f"{keys} asks for {wanted:,} different problems, but these {digits}-digit "
                f"operands give only {count:,}."
            )
    near, far = Rng((seed, 0)), Rng((seed, 1))
    patience = _MOST_REPEATS if options.sampling == "lengths" else None
    # The test split comes first, so that runs with more or less training data share it.
    drawn = distinct(space.stream(near), total, patience)
    if options.sampling == "lengths":
        # The few short problems all come early, and must not all go to the test split.
        drawn = [drawn[index] for index in near.permutation(total)]
    ood = distinct(space.stream(far, beyond=True), tested, patience)
    return Splits(train=drawn[tested:], test=drawn[:tested], ood=ood)


def distinct(
    draw: Callable[[], Problem],
    size: int,
    patience: int | None = _MOST_REPEATS,
    taken: Callable[[Problem], bool] = lambda problem: False,
) -> list[Problem]:
    """Gives up after `patience` draws in a row that bring nothing new."""
    problems: dict[Problem, None] = {}
    repeats = 0
    while len(problems) < size:
        problem = draw()
        if problem in problems or taken(problem):
            repeats += 1
        else:
            problems[problem], repeats = None, 0
        if repeats == patience:
            raise InputError(
                f"Only {len(problems):,} different problems came up, and a split needs {size:,}. "
                "Lower data.alpha, data.train_size or data.test_size."
            )
    return list(problems)
