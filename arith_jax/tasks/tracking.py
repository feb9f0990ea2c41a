"""Base classes of the tasks that follow a state through a sequence of symbols."""

import abc
from typing import ClassVar

import numpy as np

from arith_jax.tasks.base import UNIFORM_ALPHA, Problem, Symbols, Task


class StateTracking(Task):
    """Solves a problem by labelling its symbols in turn, and answering with the last label."""

    classifies = True

    @abc.abstractmethod
    def labels(self, problem: Problem) -> Symbols:
        """Returns the label of each symbol, found in one pass from left to right."""

    def solve(self, problem: Problem) -> Symbols:
        return self.labels(problem)[-1:]


class OddLengths(Task):
    """Draws and counts problems of odd lengths. An even length stands for the one below it."""

    shortest: ClassVar[int]
    """The number of symbols in the task's shortest problems."""
    shortest_count: ClassVar[int]
    """How many problems have the shortest length."""
    growth: ClassVar[int]
    """The number of problems of length n + 2, divided by the number of length n."""

    def length_drawn(self, length: int) -> int:
        return max(length - 1 + length % 2, self.shortest)

    def count(self, shortest: int, longest: int) -> int:
        pairs = ((n - self.shortest) // 2 for n in self._lengths(shortest, longest))
        return self.shortest_count * sum(self.growth**n for n in pairs)

    def sample(self, rng: np.random.RandomState, shortest: int, longest: int) -> Problem:
        lengths = np.array(self._lengths(shortest, longest))
        weights = float(self.growth) ** ((lengths - lengths[-1]) // 2)
        return self.draw_uniformly(rng, int(rng.choice(lengths, p=weights / weights.sum())))

    def draw_uniformly(self, rng: np.random.RandomState, length: int) -> Problem:
        """Draws a problem of this length, each with the same probability."""
        return self.draw(rng, [length], UNIFORM_ALPHA)

    @property
    def _example(self) -> Problem:
        return self.draw_uniformly(np.random.RandomState(0), 5)

    def _lengths(self, shortest: int, longest: int) -> range:
        return range(self.length_drawn(shortest), self.length_drawn(longest) + 1, 2)
