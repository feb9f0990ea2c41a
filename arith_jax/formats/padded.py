"""Fixed-width numbers, as in Xu et al.: 349 + 705 is 0034900705450100."""

import functools

import numpy as np
from ml_collections import ConfigDict

from arith_jax.envs.base import Environment
from arith_jax.envs.empty import Empty
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import Format, Span, Writer
from arith_jax.positions.layout import Columns, Layout
from arith_jax.tasks.arithmetic import number, zero_padded
from arith_jax.tasks.base import DIGITS, Problem, Symbols, Task

NOT_A_NUMBER = -1


class Padded(Format):
    """Pads every number with zeros to a fixed width, so that all texts have one length."""

    def __init__(self, task: Task, options: ConfigDict) -> None:
        if not task.has_lattice:
            raise InputError(
                "The padded format writes numbers. For this task, set format.name to plain."
            )
        super().__init__(task, options)
        self.operand_digits: int = options.operand_digits
        self.reverse_answer: bool = options.reverse_answer
        self.signs: bool = options.signs
        self._operand_order = -1 if options.reverse_operands else 1

    @property
    def answer_digits(self) -> int:
        return self.task.answer_digits(self.operand_digits)

    @property
    def vocabulary(self) -> Symbols:
        return (*DIGITS, self.task.sign, "=") if self.signs else DIGITS

    @functools.cached_property
    def layout(self) -> Layout:
        tokens = 2 * (self.operand_digits + self.signs) + self.answer_digits - 1
        return Layout(
            roles=tuple(map(self.role, self.vocabulary)),
            operand_count=2,
            columns=Columns(self._operand_order == 1) if self.reverse_answer else None,
            operand_width=None if self.signs else self.operand_digits,
            max_length=self.operand_digits,
            measure=lambda length: (tokens, self.answer_digits),
        )

    @property
    def environment(self) -> Environment:
        return Empty()

    def render(self, problem: Problem) -> list[Span]:
        widest = problem.length
        if widest > self.operand_digits:
            raise InputError(
                f"{quoted(self.task.write_problem(problem))} has an operand of {widest} digits; "
                f"this model reads at most {self.operand_digits}."
            )
        a, b = (
            zero_padded(x, self.operand_digits)[:: self._operand_order] for x in problem.operands
        )
        answer = zero_padded(self.task.solve(problem), self.answer_digits)
        return [
            Span(Writer.PROMPT, (*a, self.task.sign, *b, "=") if self.signs else a + b),
            Span(Writer.MODEL, answer[::-1] if self.reverse_answer else answer),
        ]

    def budget(self, needed: int) -> int:
        return needed

    def parse(self, output: Symbols) -> Symbols | None:
        if len(output) != self.answer_digits or not set(output) <= set(DIGITS):
            return None
        return number(output[::-1] if self.reverse_answer else output)

    def render_numbers(self, a_N: np.ndarray, b_N: np.ndarray) -> np.ndarray:
        """The token ids (NxP) of the prompts that `render` gives, for the lattice."""
        columns, powers = [], range(self.operand_digits)[:: -self._operand_order]
        for operand, sign in ((a_N, self.task.sign), (b_N, "=")):
            columns += [operand // 10**power % 10 for power in powers]
            if self.signs:
                columns.append(np.full_like(operand, self.vocabulary.index(sign)))
        return np.stack(columns, axis=1, dtype=np.int32)

    def parse_numbers(self, outputs_NxT: np.ndarray) -> np.ndarray:
        """`parse` on an array of token ids, for the lattice. Answers must fit in int64."""
        powers = 10 ** np.arange(self.answer_digits, dtype=np.int64)
        numbers = outputs_NxT @ (powers if self.reverse_answer else powers[::-1])
        digits = (outputs_NxT >= 0) & (outputs_NxT < len(DIGITS))
        return np.where(digits.all(axis=1), numbers, NOT_A_NUMBER)

    def join(self, symbols: Symbols) -> str:
        return "".join(symbols)
