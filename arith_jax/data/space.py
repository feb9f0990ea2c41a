"""The problems that training may draw, and those beyond them."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Self

import numpy as np
from ml_collections import ConfigDict

from arith_jax.config.schema import comma_list
from arith_jax.data.rules import OperandRule, Rule
from arith_jax.errors import InputError
from arith_jax.tasks.base import Problem, Symbols, Task
from arith_jax.tasks.digits import number
from arith_jax.tasks.numeric import NumericTask

# NumPy freezes RandomState's stream, so a stored run keeps its data under any later version.
Rng = np.random.RandomState


@dataclasses.dataclass(frozen=True)
class Space:
    """Draws and counts problems, within the training range and beyond it."""

    task: Task
    options: ConfigDict
    zeros: tuple[int, ...]
    """Powers of ten whose digit is 0 in training."""
    lengths: tuple[int, ...]
    """The only lengths that training operands have, if any are named."""

    @classmethod
    def checked(cls, task: Task, options: ConfigDict) -> Self:
        zeros, lengths = (
            tuple(sorted(set(comma_list(f"data.{key}", options[key], int)))) if options[key] else ()
            for key in ("zero_digits", "only_lengths")
        )
        space = cls(task, options, zeros, lengths)
        narrowest = min(space.widths)
        if space.narrowed and not (task.has_lattice and options.sampling == "uniform"):
            raise InputError(
                "data.zero_digits, data.only_lengths and data.b_digits need a task on two numbers, "
                "and the data.sampling uniform."
            )
        if not set(zeros) < set(range(narrowest)):
            raise InputError(
                f"data.zero_digits takes powers from 0 to {narrowest - 1}, but not all of them."
            )
        if lengths and (zeros or options.b_digits or lengths[0] < 1 or lengths[-1] != narrowest):
            raise InputError(
                "data.only_lengths takes lengths from 1 up to and with data.digits, and goes with "
                "neither data.zero_digits nor data.b_digits."
            )
        if space.narrowed and options.curriculum:
            raise InputError(
                "data.curriculum goes with none of data.zero_digits, data.only_lengths and "
                "data.b_digits."
            )
        return space

    @property
    def widths(self) -> tuple[int, int]:
        return self.options.digits, self.options.b_digits or self.options.digits

    @property
    def base(self) -> int:
        return len(self.task.symbols)

    @property
    def lattice_side(self) -> range:
        """Returns every operand up to the OOD split's length."""
        return range(self.base ** max(self.options.ood_digits, *self.widths))

    @property
    def narrowed(self) -> bool:
        return bool(self.zeros or self.lengths or self.options.b_digits)

    def rule(self, task: NumericTask) -> Rule:
        zeros = dict.fromkeys(self.zeros, 0)
        return Rule(task, *(OperandRule(n, zeros, task.base) for n in self.widths))

    def count_in_range(self) -> int:
        if self.lengths:
            return sum((self.base - 1) * self.base ** (n - 1) + (n == 1) for n in self.lengths) ** 2
        if self.narrowed:
            return math.prod(self.base ** (width - len(self.zeros)) for width in self.widths)
        return self.task.count(1, self.options.digits)

    def count_beyond(self) -> int:
        if self.zeros:
            return self.count_in_range() * (self.base - 1) ** (2 * len(self.zeros))
        return self.task.count(self.options.ood_digits, self.options.ood_digits)

    def stream(self, rng: Rng, beyond: bool = False) -> Callable[[], Problem]:
        """Gives what `in_range` or `beyond` would, faster, if nothing else uses this `rng`."""
        options = self.options
        if self.narrowed or options.sampling != "uniform":
            return functools.partial(self.beyond if beyond else self.in_range, rng)
        lengths = (options.ood_digits,) * 2 if beyond else (1, options.digits)
        return self.task.samples(rng, *lengths).__next__

    def in_range(self, rng: Rng) -> Problem:
        options, task = self.options, self.task
        if self.narrowed:
            return Problem(tuple(self._operand(rng, width) for width in self.widths))
        if options.sampling == "uniform":
            return task.sample(rng, 1, options.digits)
        lengths = rng.randint(1, options.digits + 1, task.operand_count).tolist()
        if options.carry_share and rng.random_sample() < options.carry_share:
            chained = task.carry_chain(rng, max(lengths))
            if chained is None:
                raise InputError("This task has no carries, so data.carry_share must be 0.")
            return chained
        return task.draw(rng, lengths, options.alpha)

    def beyond(self, rng: Rng) -> Problem:
        """Draws a problem longer than in training, or with no 0 where training had only zeros."""
        if self.zeros:
            return Problem(tuple(self._operand(rng, width, beyond=True) for width in self.widths))
        return self.of_length(rng, self.options.ood_digits)

    def of_length(self, rng: Rng, length: int) -> Problem:
        if self.options.sampling == "uniform":
            return self.task.sample(rng, length, length)
        return self.task.draw(rng, [length] * self.task.operand_count, self.options.alpha)

    def up_to(self, length: int) -> Self:
        """Returns the space of problems up to this length, for a stage of a curriculum."""
        options = ConfigDict(self.options.to_dict() | {"digits": length})
        return dataclasses.replace(self, options=options)

    def _operand(self, rng: Rng, width: int, beyond: bool = False) -> Symbols:
        while True:
            digits = rng.randint(self.base, size=width)
            digits[list(self.zeros)] = rng.randint(1, self.base, len(self.zeros)) if beyond else 0
            operand = number(self.task.symbols[digit] for digit in digits[::-1])
            if not self.lengths or len(operand) in self.lengths:
                return operand
