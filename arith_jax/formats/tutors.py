"""The model writes actions, and the answer is whatever the tape machine has stored at the end."""

import abc
import functools
from typing import ClassVar

from arith_jax.envs.base import Environment
from arith_jax.formats.base import RESULT, Outline, Span, Writer, span_of
from arith_jax.formats.procedures.addition import Addition
from arith_jax.formats.procedures.automaton import TutorAutomaton
from arith_jax.formats.procedures.base import Procedure
from arith_jax.formats.procedures.guided import Guided
from arith_jax.formats.procedures.multiplication import Multiplication
from arith_jax.formats.worked import Worked
from arith_jax.tasks.add import Add
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.digits import number
from arith_jax.tasks.lists import Copy, Reverse
from arith_jax.tasks.multiply import Multiply


class _OnTape(Worked):
    @property
    @abc.abstractmethod
    def _procedure(self) -> Procedure: ...

    def _words(self) -> Symbols:
        return self._procedure.words

    @property
    def environment(self) -> Environment:
        return self._procedure.machine(self.ids)

    @property
    def automaton(self) -> TutorAutomaton:
        return TutorAutomaton(self._procedure)

    def render(self, problem: Problem) -> list[Span]:
        return [self._prompt(problem), *self._procedure.actions(problem)]

    def outline(self, problem: Problem) -> Outline:
        """Outlines a problem without writing its actions, which takes longer than choosing them."""
        prompt, tape = self._prompt(problem), self._procedure.tape(problem)
        return Outline(prompt.symbols, self._procedure.length(problem, len(tape)), tape)

    def parse(self, output: Symbols) -> Symbols | None:
        """Reads the answer off the output tape, where a number stands units first."""
        return (number(output[::-1]) if self.task.writes_numbers else output) if output else None

    def _prompt(self, problem: Problem) -> Span:
        if limit := self._procedure.longest:
            self._require_at_most(problem, limit, "its text grows with the square of the length")
        return span_of(Writer.PROMPT, [*self._question(problem), RESULT, *self._procedure.padding])


class Tutor(_OnTape):
    """Qian et al.'s, in which the model only chooses the next action."""

    tasks: ClassVar = {"copy": Copy, "reverse": Reverse, "add": Add}

    @functools.cached_property
    def _procedure(self) -> Procedure:
        return Guided(self.task)

    def join(self, symbols: Symbols) -> str:
        return super().join(symbols).replace("end =", "end=")


class OpenTutor(_OnTape):
    """The machine only moves heads, shows digits and stores digits."""

    tasks: ClassVar = {"add": Add, "multiply": Multiply}

    @functools.cached_property
    def _procedure(self) -> Procedure:
        return (Multiplication if isinstance(self.task, Multiply) else Addition)(self.task)
