"""The interface between a tutor's format and one task's way of working the tapes."""

import abc
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from arith_jax.envs.base import Environment
from arith_jax.formats.automaton import Edge, Step
from arith_jax.formats.base import Span
from arith_jax.formats.procedures.heads import Ending
from arith_jax.tasks.base import Problem, Symbols, Task


class Procedure(abc.ABC):
    """A machine, and the actions that solve a problem on it."""

    words: ClassVar[Symbols]
    padding: ClassVar[Symbols] = ()
    """Ends the prompt, so that a model with a window never sees the question."""
    longest: ClassVar[int | None] = None
    """A limit on the operands, if the text grows with the square of their length."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @abc.abstractmethod
    def machine(self, ids: Mapping[str, int]) -> Environment: ...

    @abc.abstractmethod
    def actions(self, problem: Problem) -> list[Span]:
        """Returns the worked text after the prompt."""

    @abc.abstractmethod
    def length(self, problem: Problem, stored: int) -> int:
        """Counts the tokens of the `actions` that leave this many symbols on the output tape."""

    @abc.abstractmethod
    def turns(self, state: Any) -> Iterable[Edge]:
        """Yields the `actions` of all problems at once, as the edges of an `Automaton`."""

    def first_state(self, endings: tuple[Ending, ...]) -> Hashable:
        return "first"

    @abc.abstractmethod
    def problems(
        self, asked: Problem, turns: Sequence[Step], rng: np.random.RandomState
    ) -> Iterator[Problem]:
        """Guesses at a problem with these turns. The path's own question need not have them."""

    def tape(self, problem: Problem) -> Symbols:
        """Returns the output tape at the end. A number stands on it units first."""
        return self.task.solve(problem)[:: -1 if self.task.writes_numbers else 1]
