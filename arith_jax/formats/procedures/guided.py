"""Qian et al.'s tutor: `rmov, end=F, cpy, rmov, end=T`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from arith_jax.envs.tutor import WORDS, Tutor
from arith_jax.formats.automaton import Edge, Step
from arith_jax.formats.base import END, Span, Writer
from arith_jax.formats.procedures.base import Procedure
from arith_jax.tasks.base import Problem, Symbols


class Guided(Procedure):
    """The machine does the copying or adding, and says when the input ends."""

    words = WORDS

    def machine(self, ids: Mapping[str, int]) -> Tutor:
        task = self.task
        sign = ids[task.sign] if task.writes_numbers else None
        return Tutor(ids, len(task.symbols), sign, 2 if task.separator else 1, self._rightwards)

    def actions(self, problem: Problem) -> list[Span]:
        look, write = Span(Writer.MODEL, self._look), Span(Writer.MODEL, self._write)
        more, no_more = (Span(Writer.ENVIRONMENT, (answer,)) for answer in ("=F", "=T"))
        rounds = [look, more, write] * len(self.task.solve(problem))
        return [*rounds, look, no_more, Span(Writer.MODEL, (END,))]

    def length(self, problem: Problem, stored: int) -> int:
        return 4 * stored + 4

    def turns(self, state: Any) -> Iterator[Edge]:
        if state == "first":
            yield Step(written=self._look), "first item"
            return
        yield Step(("=F",), self._write + self._look), "later item"
        if state == "later item":
            yield Step(("=T",), (END,)), None

    def problems(
        self, asked: Problem, turns: Sequence[Step], rng: np.random.RandomState
    ) -> Iterator[Problem]:
        """Yields problems that have these turns.

        Only the number of turns says anything of the problem.
        """
        first, *others = asked.operands
        for extra in range(1, len(turns)):
            yield Problem((self.task.symbols[1:2] * extra + first, *others))

    @property
    def _rightwards(self) -> bool:
        return self.task.alignment == "same"

    @property
    def _look(self) -> Symbols:
        return "rmov" if self._rightwards else "lmov", "end"

    @property
    def _write(self) -> Symbols:
        return ("add" if self.task.writes_numbers else "cpy",)
