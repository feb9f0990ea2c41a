"""What tasks share whose answer is the label of their last symbol."""

import abc

from arith_jax.tasks.base import Problem, Symbols, Task


class StateTracking(Task):
    """Solves a problem by labelling its symbols in turn, and answering with the last label."""

    classifies = True

    @abc.abstractmethod
    def labels(self, problem: Problem) -> Symbols:
        """Returns the label of each symbol, found in one pass from left to right."""

    def solve(self, problem: Problem) -> Symbols:
        return self.labels(problem)[-1:]
