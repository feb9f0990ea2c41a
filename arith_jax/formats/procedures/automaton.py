"""A tutor's texts as an automaton: any question, and then the turns of its procedure."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from arith_jax.formats.automaton import Automaton, Edge, Step
from arith_jax.formats.base import RESULT
from arith_jax.formats.procedures.base import Procedure
from arith_jax.formats.procedures.heads import Ending
from arith_jax.tasks.base import Problem


class _Asking(NamedTuple):
    before: tuple[Ending, ...]
    """Of the operands that are whole."""
    so_far: Ending | None


@dataclasses.dataclass(frozen=True)
class TutorAutomaton(Automaton):
    """Describes a tutor's texts. Of the question, it remembers only how each operand ends."""

    procedure: Procedure

    @property
    def longest(self) -> int:
        return self.procedure.longest or super().longest

    def edges(self, state: Any) -> Iterator[Edge]:
        if state == self.start:
            yield Step((self.procedure.task.instruction,)), _Asking((), None)
        elif isinstance(state, _Asking):
            yield from self._question(*state)
        else:
            yield from self.procedure.turns(state)

    def problems(self, path: Sequence[Step], rng: np.random.RandomState) -> Iterator[Problem]:
        task = self.procedure.task
        end = next(index for index, step in enumerate(path) if RESULT in step.given)
        symbols = (step.given[-1] for step in path[1:end])
        runs = itertools.groupby(symbols, task.symbols.__contains__)
        asked = Problem(tuple(tuple(run) for is_operand, run in runs if is_operand))
        yield asked
        yield from self.procedure.problems(asked, path[end + 1 :], rng)

    def _question(self, before: tuple[Ending, ...], so_far: Ending | None) -> Iterator[Edge]:
        task = self.procedure.task
        separator = (task.separator,) if task.separator and so_far else ()
        if not (task.writes_numbers and so_far == Ending("0", alone=True)):
            for symbol in task.symbols:
                yield Step((*separator, symbol)), _Asking(before, Ending(symbol, so_far is None))
        if so_far and len(endings := (*before, so_far)) < task.operand_count:
            yield Step((task.sign,)), _Asking(endings, None)
        elif so_far:
            yield Step((RESULT, *self.procedure.padding)), self.procedure.first_state(endings)
