"""The model writes actions, and the answer is whatever the tape machine has stored at the end."""

import abc
import itertools
from typing import ClassVar

from arith_jax.envs import open_tutor, tutor
from arith_jax.envs.tapes import TapeMachine
from arith_jax.formats.base import END, RESULT, Outline, Span, Writer, span_of
from arith_jax.formats.worked import Worked, columns_of
from arith_jax.tasks.add import Add
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.copy import Copy
from arith_jax.tasks.digits import number
from arith_jax.tasks.reverse import Reverse


class _OnTape(Worked):
    machine: ClassVar[type[TapeMachine]]

    @abc.abstractmethod
    def _actions(self, problem: Problem) -> list[Span]: ...

    @abc.abstractmethod
    def _length(self, problem: Problem, stored: int) -> int:
        """Of the actions and replies that store this many symbols."""

    @property
    def environment(self) -> TapeMachine:
        task = self.task
        sign = self.ids[task.sign] if self._adds else None
        stride = 2 if task.separator else 1
        return self.machine(self.ids, len(task.symbols), sign, stride, isinstance(task, Copy))

    def render(self, problem: Problem) -> list[Span]:
        return [self._prompt(problem), *self._actions(problem)]

    def outline(self, problem: Problem) -> Outline:
        """Without writing the actions, which takes longer than the model needs to choose them."""
        tape = self.task.solve(problem)[:: -1 if self._adds else 1]
        return Outline(self._prompt(problem).symbols, self._length(problem, len(tape)), tape)

    def parse(self, output: Symbols) -> Symbols | None:
        """`output` is the tape. A sum stands on it units first."""
        return (number(output[::-1]) if self._adds else output) if output else None

    @property
    def _adds(self) -> bool:
        return isinstance(self.task, Add)

    def _prompt(self, problem: Problem) -> Span:
        return span_of(Writer.PROMPT, [*self._question(problem), RESULT])


class Tutor(_OnTape):
    """`rmov, end=F, cpy, rmov, end=T`."""

    tasks: ClassVar = {"copy": Copy, "reverse": Reverse, "add": Add}
    machine = tutor.Tutor

    def _words(self) -> Symbols:
        return tutor.WORDS

    def _actions(self, problem: Problem) -> list[Span]:
        look = Span(Writer.MODEL, ("rmov" if isinstance(self.task, Copy) else "lmov", "end"))
        write = Span(Writer.MODEL, ("add" if self._adds else "cpy",))
        more, no_more = (Span(Writer.ENVIRONMENT, (answer,)) for answer in ("=F", "=T"))
        rounds = [look, more, write] * len(self.task.solve(problem))
        return [*rounds, look, no_more, Span(Writer.MODEL, (END,))]

    def _length(self, problem: Problem, stored: int) -> int:
        return 4 * stored + 4

    def join(self, symbols: Symbols) -> str:
        return super().join(symbols).replace("end =", "end=")


class OpenTutor(_OnTape):
    """`carry=0 lmov 5 7 2 carry=1 lmov _ _ 1 <end>`, where the machine writes `5 7` and `_ _`."""

    tasks: ClassVar = {"add": Add}
    machine = open_tutor.OpenTutor

    def _words(self) -> Symbols:
        return open_tutor.WORDS

    def _actions(self, problem: Problem) -> list[Span]:
        blank, notes = open_tutor.BLANK, open_tutor.NOTES
        shown = itertools.zip_longest(*(x[::-1] for x in problem.operands), fillvalue=blank)
        spans, carry = [Span(Writer.MODEL, (notes[0], "lmov"))], 0
        for pair, column in zip(shown, columns_of(problem), strict=True):
            carry = int(column.carry_out)
            spans.append(Span(Writer.ENVIRONMENT, pair))
            spans.append(Span(Writer.MODEL, (column.digit, notes[carry], "lmov")))
        last = Span(Writer.MODEL, ("1", END) if carry else (END,))
        return [*spans, Span(Writer.ENVIRONMENT, (blank, blank)), last]

    def _length(self, problem: Problem, stored: int) -> int:
        return 4 * problem.length + stored + 5
