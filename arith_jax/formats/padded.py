"""Fixed-width numbers, as in Xu et al.: 349 + 705 is 0034900705450100."""

import dataclasses
from typing import Self

import numpy as np
from ml_collections import ConfigDict

from arith_jax.envs.base import Environment
from arith_jax.envs.empty import Empty
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import Format, Span, Writer
from arith_jax.tasks.arithmetic import DIGITS, Arithmetic, number
from arith_jax.tasks.base import Problem, Symbols, Task

NOT_A_NUMBER = -1


@dataclasses.dataclass(frozen=True)
class Padded(Format):
    task: Arithmetic
    operand_digits: int
    reverse_answer: bool = True
    signs: bool = False

    @classmethod
    def from_config(cls, task: Task, options: ConfigDict) -> Self:
        if not isinstance(task, Arithmetic):
            raise InputError("The padded format writes numbers, so it needs an arithmetic task.")
        return cls(task, options.operand_digits, options.reverse_answer, options.signs)

    @property
    def answer_digits(self) -> int:
        return self.task.answer_digits(self.operand_digits)

    @property
    def vocabulary(self) -> Symbols:
        return (*DIGITS, self.task.sign, "=") if self.signs else DIGITS

    @property
    def context(self) -> int:
        return 2 * (self.operand_digits + self.signs) + self.answer_digits - 1

    @property
    def environment(self) -> Environment:
        return Empty()

    def render(self, problem: Problem) -> list[Span]:
        widest = max(len(operand) for operand in problem.operands)
        if widest > self.operand_digits:
            raise InputError(
                f"{quoted(self.task.write_problem(problem))} has an operand of {widest} digits; "
                f"this model reads at most {self.operand_digits}."
            )
        a, b = (_pad(operand, self.operand_digits) for operand in problem.operands)
        answer = _pad(self.task.solve(problem), self.answer_digits)
        return [
            Span(Writer.PROMPT, (*a, self.task.sign, *b, "=") if self.signs else a + b),
            Span(Writer.MODEL, answer[::-1] if self.reverse_answer else answer),
        ]

    def budget(self, problem: Problem) -> int:
        return self.answer_digits

    def parse(self, output: Symbols) -> Symbols | None:
        if len(output) != self.answer_digits or not set(output) <= set(DIGITS):
            return None
        return number(output[::-1] if self.reverse_answer else output)

    def render_numbers(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        """The token ids (NxP) of the prompts that `render` gives, for the lattice."""
        columns = []
        for operand, sign in ((a_N, self.task.sign), (b_N, "=")):
            columns += [operand // 10**power % 10 for power in range(self.operand_digits)][::-1]
            if self.signs:
                columns.append(np.full_like(operand, self.vocabulary.index(sign)))
        return np.stack(columns, axis=1, dtype=np.int32)

    def parse_numbers(self, outputs_NxT: np.ndarray) -> np.ndarray:
        """`parse` on an array of token ids, for the lattice. Answers must fit in int64."""
        powers = 10 ** np.arange(self.answer_digits, dtype=np.int64)
        numbers = outputs_NxT @ (powers if self.reverse_answer else powers[::-1])
        return np.where((outputs_NxT < len(DIGITS)).all(axis=1), numbers, NOT_A_NUMBER)

    def join(self, symbols: Symbols) -> str:
        return "".join(symbols)


def _pad(digits: Symbols, width: int) -> Symbols:
    return ("0",) * (width - len(digits)) + digits
