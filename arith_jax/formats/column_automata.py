"""The texts that line up in columns, as automata with a step for each column.

The first two steps hold the prompt's first token and its signs. The last is `END`.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from arith_jax.formats.automaton import Automaton, Edge, Step
from arith_jax.formats.base import END, RESULT
from arith_jax.tasks.base import Problem, Symbols, Task
from arith_jax.tasks.digits import number
from arith_jax.tasks.numeric import NumericTask


@dataclasses.dataclass(frozen=True)
class SumColumns(Automaton):
    """An `aligned` sum. Its state is the carry, and whether the operands may end."""

    by_column = True

    task: NumericTask
    opening: str
    signs: Symbols
    blank: Symbols

    def edges(self, state: Any) -> Iterator[Edge]:
        symbols, count = self.task.symbols, self.task.operand_count
        match state:
            case "start":
                yield Step((self.opening,)), "signs"
            case "signs":
                yield Step(self.signs[:-1], self.signs[-1:]), (0, "first")
            case "end":
                yield Step(written=(END,)), None
            case (carry, place):
                if place == "may end":
                    yield Step(self.blank * count, (symbols[carry],)), "end"
                # All digits of a column have one id, so their order makes no view of its own.
                for digits in itertools.combinations_with_replacement(range(len(symbols)), count):
                    carry_out, digit = divmod(sum(digits) + carry, len(symbols))
                    after = "may end" if any(digits) or place == "first" else "goes on"
                    given = tuple(symbols[x] for x in digits)
                    yield Step(given, (symbols[digit],)), (carry_out, after)

    def problems(self, path: Sequence[Step], rng: np.random.RandomState) -> Iterator[Problem]:
        columns = [step.given for step in path[2:-2]]
        yield Problem(tuple(map(number, zip(*columns[::-1], strict=True))))


@dataclasses.dataclass(frozen=True)
class ListColumns(Automaton):
    """A `plain` list that is copied or reversed. A separator goes with the item before it."""

    by_column = True

    task: Task

    def edges(self, state: Any) -> Iterator[Edge]:
        match state:
            case "start":
                yield Step((self.task.instruction,)), "signs"
            case "signs":
                yield Step(written=(RESULT,)), "first"
            case "end":
                yield Step(written=(END,)), None
            case _:
                separator = (self.task.separator,) if self.task.separator else ()
                for item, last in itertools.product(self.task.symbols, (False, True)):
                    ends_the_prompt = state == "first" if self._mirrored else last
                    given = item, *separator * (not ends_the_prompt)
                    yield Step(given, (item, *separator * (not last))), "end" if last else "later"

    def problems(self, path: Sequence[Step], rng: np.random.RandomState) -> Iterator[Problem]:
        items = tuple(step.given[0] for step in path[2:-1])
        yield Problem((items[::-1] if self._mirrored else items,))

    @property
    def _mirrored(self) -> bool:
        return self.task.alignment == "mirrored"
