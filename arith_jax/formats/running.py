"""Tsilivis et al.'s mixture: some texts answer every prefix, and some only the whole."""

import hashlib
from typing import ClassVar

from ml_collections import ConfigDict

from arith_jax.errors import InputError
from arith_jax.formats.base import Token
from arith_jax.formats.plain import Plain
from arith_jax.positions.layout import Columns
from arith_jax.tasks.base import Problem, Symbols, Task


class Running(Plain):
    """Writes `parity: 1 0 1 result: 1 1 0`, or else `result: 0`. Only the last symbol is scored."""

    long_share: ClassVar[float] = 1.0
    """The share of problems that get the long text. A hash of the problem decides."""
    configurable = ("long_share",)

    def __init__(self, task: Task, options: ConfigDict) -> None:
        super().__init__(task, options)
        if not task.classifies or task.operand_count != 1 or task.unlabelled or task.separator:
            raise InputError(
                "The format running needs a task that answers each prefix of one sequence with "
                "one symbol, such as parity or cycle."
            )
        if not 0 <= self.long_share <= 1:
            raise InputError(f"options.long_share must be from 0 to 1, not {self.long_share}.")
        if options.markers != "none":
            raise InputError("The format running takes no markers.")

    @property
    def columns(self) -> Columns:
        return Columns()

    def answer_part(self, output: Symbols) -> Symbols:
        return output[-1:]

    def parse(self, output: Symbols) -> Symbols | None:
        return self.task.read_answer(output[-1:])

    def budget(self, needed: int) -> int:
        """Leaves room for the long text, whichever one the problem has."""
        return super().budget(max(needed, self.options.max_length + 1))

    def _answer(self, problem: Problem) -> list[Token]:
        digest = hashlib.shake_128(self.task.write_problem(problem).encode()).digest(4)
        is_long = int.from_bytes(digest) < self.long_share * 2**32
        steps = self.task.labels(Problem(problem.operands))[:-1] if is_long else ()
        return [*steps, *self.task.solve(problem)]
