"""Fixed-width numbers, as in Xu et al.: 349 + 705 is 0034900705450100."""

import functools
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from arith_jax.envs.base import Environment
from arith_jax.envs.empty import Empty
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import Format, Outline, Span, Writer
from arith_jax.positions.layout import Columns, Layout
from arith_jax.tasks.base import DIGITS, Problem, Symbols, Task
from arith_jax.tasks.numeric import number, zero_padded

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

    def outline(self, problem: Problem) -> Outline:
        prompt, answer = self.render(problem)
        return Outline(prompt.symbols, len(answer.symbols), answer.symbols)

    def budget(self, needed: int) -> int:
        return needed

    def parse(self, output: Symbols) -> Symbols | None:
        if len(output) != self.answer_digits or not set(output) <= set(DIGITS):
            return None
        return number(output[::-1] if self.reverse_answer else output)

    def render_numbers(self, a: Any, b: Any, divide: Callable[..., Any] = divmod) -> list[Any]:
        """`render` on arrays of operands, for the lattice: the ids of each token of the prompt."""
        tokens = []
        for operand, sign in ((a, self.task.sign), (b, "=")):
            digits = []
            for _ in range(self.operand_digits):
                operand, digit = divide(operand, len(DIGITS))
                digits.append(digit)
            tokens += digits[:: -self._operand_order]
            if self.signs:
                tokens.append(0 * digit + self.ids[sign])
        return tokens

    def parse_numbers(self, outputs_TxN: Any, zero: Any) -> tuple[Any, Any]:
        """`parse` on token ids: the numbers, in the type of `zero`, and which outputs are any."""
        numbers = zero
        for digit in outputs_TxN[:: -1 if self.reverse_answer else 1]:
            numbers = numbers * len(DIGITS) + digit
        return numbers, ((outputs_TxN >= 0) & (outputs_TxN < len(DIGITS))).all(axis=0)

    def join(self, symbols: Symbols) -> str:
        return "".join(symbols)
