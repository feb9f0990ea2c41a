"""Copying digits."""

from arith_jax.tasks.base import Problem, Symbols, Task


class Copy(Task):
    """The answer is the question."""

    instruction = "copy:"
    alignment = "same"

    def solve(self, problem: Problem) -> Symbols:
        return problem.operands[0]
