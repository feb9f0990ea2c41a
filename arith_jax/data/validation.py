"""Draws the validation problems of a tuned run.

They are drawn before any split, and do not depend on the run's seed. So all candidates are scored
on the same problems, and every seed can keep them out of its training and of its tests.
"""

import functools
import hashlib
from collections.abc import Callable, Set

from ml_collections import ConfigDict

from arith_jax.config.schema import length_list
from arith_jax.data.space import Rng, Space
from arith_jax.data.splits import until_exhausted
from arith_jax.errors import InputError
from arith_jax.tasks.base import Problem

_STREAM = 0, 8
_ONE_IN = 4
"""Validation prefers one problem in this many, and so leaves training most of the short ones."""


def validation_lengths(config: ConfigDict) -> list[int]:
    """Returns the lengths that `validation.lengths` names, if any."""
    text = config.validation.lengths
    return list(dict.fromkeys(length_list("validation.lengths", text))) if text else []


def draw_validation(space: Space, config: ConfigDict, taken: Set[Problem]) -> list[Problem]:
    """Returns `validation.examples` different problems, or as many as the splits can spare.

    Args:
        space: The problems that training may draw.
        config: The run's config, whose seed has no effect here.
        taken: Problems that are spoken for already: those of the user's files or of `init_from`.
    """
    rng, lengths, count = Rng(_STREAM), validation_lengths(config), config.validation.examples
    if min(lengths, default=0) <= max(space.widths):
        count = min(count, _spare(space, config, taken))
    chosen: dict[Problem, None] = {}
    worst_cases = functools.cache(lambda length: set(space.task.worst_cases(length)))

    def fill(size: int, draw: Callable[[], Problem | None], picky: bool = True) -> None:
        """Adds problems until there are `size`, or no more come up."""

        def unwanted(x: Problem | None) -> bool:
            if x is None or x in taken or x in chosen or x in worst_cases(x.length):
                return True
            return picky and hashlib.sha256(repr(x.operands).encode()).digest()[0] % _ONE_IN > 0

        found = until_exhausted(draw, size - len(chosen), unwanted)
        chosen.update(dict.fromkeys(filter(None, found)))
        if picky and len(chosen) < size:
            fill(size, draw, picky=False)

    for index, length in enumerate(lengths):
        fill(count * (index + 1) // len(lengths), functools.partial(space.of_length, rng, length))
    if not lengths:
        fill((count + 1) // 2, functools.partial(_longest, space, rng))
        fill(count, functools.partial(space.in_range, rng))
    if not chosen:
        raise InputError(
            "Tuning needs validation problems, and the train and test splits leave none. Lower "
            "data.train_size or data.test_size."
        )
    return list(chosen)


def _longest(space: Space, rng: Rng) -> Problem | None:
    """Draws a problem whose every operand has its longest training length, or misses with None."""
    if not space.narrowed:
        return space.of_length(rng, space.options.digits)
    problem = space.in_range(rng)
    return problem if tuple(map(len, problem.operands)) == space.widths else None


def _spare(space: Space, config: ConfigDict, taken: Set[Problem]) -> int:
    """Returns how many problems of the training range the train and test splits can do without."""
    options, total = config.data, space.count_in_range()
    drawn = options.train_size * (not options.train_file) + options.test_size
    if ":" in config.task:  # A task with its own `draw` may have fewer problems than it counts.
        enough = drawn + _ONE_IN * config.validation.examples + len(taken)
        found = len(
            until_exhausted(space.stream(Rng(_STREAM)), min(enough, total), lambda _: False)
        )
        total = found if found < enough else total
    if options.train_fraction:  # The test split is all the rest, and gives up at most half.
        total = min(total, 2**53)
        return (total - round(options.train_fraction * total)) // 2
    left = total - drawn - len(taken)
    return max(left // _ONE_IN if options.fresh else left, 0)
