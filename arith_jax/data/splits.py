"""The disjoint sets D1 (training), D2 (in-distribution test) and D3 (longer problems)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from arith_jax.errors import InputError
from arith_jax.tasks.base import Problem, Task

# NumPy freezes RandomState's stream, so a stored run keeps its data under any later version.
Rng = np.random.RandomState
_MOST_REPEATS = 20_000


class Splits(NamedTuple):
    d1: list[Problem]
    d2: list[Problem]
    d3: list[Problem]


def draw_splits(task: Task, options: ConfigDict, seed: int) -> Splits:
    """Memory grows with the number of problems drawn, not with the space they come from."""
    in_range = (1, options.digits)
    wider = (options.ood_digits, options.ood_digits)
    tested, total = options.test_size, options.train_size + options.test_size
    for keys, wanted, lengths in [
        ("data.train_size + data.test_size", total, in_range),
        ("data.test_size", tested, wider),
    ]:
        if wanted > task.count(*lengths):
            raise InputError(
                f"{keys} asks for {wanted:,} different problems, but {lengths[1]}-digit "
                f"operands give only {task.count(*lengths):,}."
            )
    near, far = Rng((seed, 0)), Rng((seed, 1))
    if options.sampling == "lengths":
        drawn = _distinct(_by_length(task, options, near), total, _MOST_REPEATS)
        # The few short problems all come early, and must not all go to D2.
        drawn = [drawn[index] for index in near.permutation(total)]
        longer = [options.ood_digits] * task.operand_count
        d3 = _distinct(lambda: task.draw(far, longer, options.alpha), tested, _MOST_REPEATS)
    else:
        # D2 is drawn first, so that runs with more or less training data share their test set.
        drawn = _distinct(lambda: task.sample(near, *in_range), total)
        d3 = _distinct(lambda: task.sample(far, *wider), tested)
    return Splits(d1=drawn[tested:], d2=drawn[:tested], d3=d3)


def _by_length(task: Task, options: ConfigDict, rng: Rng) -> Callable[[], Problem]:
    digits, alpha, carry_share = options.digits, options.alpha, options.carry_share

    def draw() -> Problem:
        lengths = rng.randint(1, digits + 1, task.operand_count).tolist()
        if carry_share and rng.random_sample() < carry_share:
            chained = task.carry_chain(rng, max(lengths))
            if chained is None:
                raise InputError("This task has no carries, so data.carry_share must be 0.")
            return chained
        return task.draw(rng, lengths, alpha)

    return draw


def _distinct(draw: Callable[[], Problem], size: int, patience: int | None = None) -> list[Problem]:
    problems: dict[Problem, None] = {}
    repeats = 0
    while len(problems) < size:
        problem = draw()
        repeats = repeats + 1 if problem in problems else 0
        problems[problem] = None
        if repeats == patience:
            raise InputError(
                f"Only {len(problems):,} different problems came up, and a split needs {size:,}. "
                "Lower data.alpha, data.train_size or data.test_size."
            )
    return list(problems)
