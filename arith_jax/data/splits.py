"""The disjoint sets D1 (training), D2 (in-distribution test) and D3 (wider operands)."""

from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from arith_jax.errors import InputError
from arith_jax.tasks.base import Problem, Task


class Splits(NamedTuple):
    d1: list[Problem]
    d2: list[Problem]
    d3: list[Problem]


def draw_splits(task: Task, options: ConfigDict, seed: int) -> Splits:
    """Memory grows with the number of problems drawn, not with the space they come from."""
    in_range = (1, options.digits)
    wider = (options.ood_digits, options.ood_digits)
    for keys, wanted, lengths in [
        ("data.train_size + data.test_size", options.train_size + options.test_size, in_range),
        ("data.test_size", options.test_size, wider),
    ]:
        if wanted > task.count(*lengths):
            raise InputError(
                f"{keys} asks for {wanted:,} different problems, but {lengths[1]}-digit "
                f"operands give only {task.count(*lengths):,}."
            )
    # D2 is drawn first, so that runs with more or less training data share their test set.
    drawn = _distinct(task, (seed, 0), options.test_size + options.train_size, in_range)
    return Splits(
        d1=drawn[options.test_size :],
        d2=drawn[: options.test_size],
        d3=_distinct(task, (seed, 1), options.test_size, wider),
    )


def _distinct(
    task: Task, seed: tuple[int, int], size: int, lengths: tuple[int, int]
) -> list[Problem]:
    # NumPy freezes RandomState's stream, so a stored run keeps its data under any later version.
    rng = np.random.RandomState(seed)
    problems: dict[Problem, None] = {}
    while len(problems) < size:
        problems[task.sample(rng, *lengths)] = None
    return list(problems)
