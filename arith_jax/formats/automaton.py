"""How a format declares every text that it can write, so that `certify` can list the views."""

import abc
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from arith_jax.config.keys import MAX_SYMBOLS
from arith_jax.tasks.base import Problem, Symbols


class Step(NamedTuple):
    """A piece of a text: what the prompt or the environment gives, and what the model writes."""

    given: Symbols = ()
    written: Symbols = ()


Edge = tuple[Step, Hashable]
"""A step, and the state after it. The state is None where the text ends."""


class Automaton(abc.ABC):
    """A finite automaton, which has a path for the worked text of every problem.

    It may have paths that no problem has. A proof then covers more than it needs to.
    """

    by_column: ClassVar[bool] = False
    """Whether each step is a column of the text, in the order of the `column` scheme's ids.

    If not, the steps are the text from left to right.
    """
    start: ClassVar[Hashable] = "start"

    @property
    def longest(self) -> int:
        """Returns the length of the longest problem that the program takes in this format."""
        return MAX_SYMBOLS

    @abc.abstractmethod
    def edges(self, state: Any) -> Iterable[Edge]: ...

    @abc.abstractmethod
    def problems(self, path: Sequence[Step], rng: np.random.RandomState) -> Iterator[Problem]:
        """Guesses at a problem whose text is like this whole path, the likeliest first."""
