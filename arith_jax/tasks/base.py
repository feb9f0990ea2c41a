"""The task interface. Problems are symbol sequences, so no length overflows."""

import abc
from typing import NamedTuple

import numpy as np

Symbols = tuple[str, ...]


class Problem(NamedTuple):
    """Numbers are digit sequences, most significant first, without leading zeros."""

    operands: tuple[Symbols, ...]


class Task(abc.ABC):
    @abc.abstractmethod
    def sample(self, rng: np.random.RandomState, shortest: int, longest: int) -> Problem:
        """Draws uniformly from the problems whose operands have that many symbols."""

    @abc.abstractmethod
    def count(self, shortest: int, longest: int) -> int:
        """How many different problems `sample` can draw."""

    @abc.abstractmethod
    def solve(self, problem: Problem) -> Symbols:
        """The true answer."""

    @abc.abstractmethod
    def read_problem(self, text: str) -> Problem:
        """Reads a problem as a person types it, or raises `InputError`."""

    @abc.abstractmethod
    def write_problem(self, problem: Problem) -> str:
        """The inverse of `read_problem`."""

    @abc.abstractmethod
    def write_answer(self, answer: Symbols) -> str:
        """An answer as a person writes it."""
