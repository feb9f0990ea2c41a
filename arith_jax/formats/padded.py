"""Fixed-width numbers, as in Xu et al.: 349 + 705 is 0034900705450100."""

import functools
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from arith_jax.envs.base import Environment
from arith_jax.envs.plain import Empty
from arith_jax.errors import InputError, quoted
from arith_jax.formats.base import Format, Outline, Slots, Span, Writer, slots_of
from arith_jax.positions.layout import Columns, Layout
from arith_jax.tasks.base import Problem, Symbols, Task
from arith_jax.tasks.digits import MINUS, zero_padded
from arith_jax.tasks.numeric import NumericTask, as_numeric


class Padded(Format):
    """Pads every number with zeros to a fixed width, so that all texts have one length."""

    task: NumericTask

    def __init__(self, task: Task, options: ConfigDict) -> None:
        need = "The padded format writes numbers. For this task, set format.name to plain"
        super().__init__(as_numeric(task, need), options)
        self.operand_digits: int = options.operand_digits
        self.reverse_answer: bool = options.reverse_answer
        self.signs: bool = options.signs
        self._operand_order = -1 if options.reverse_operands else 1
        signs = [task.sign] * (task.operand_count - 1) + ["="]
        self._border: Symbols = task.symbols[:1] * options.zero_borders
        self._after: list[Symbols] = [self._border + (sign,) * self.signs for sign in signs]

    @functools.cached_property
    def answer_digits(self) -> int:
        return self.task.answer_digits(self.operand_digits)

    @functools.cached_property
    def vocabulary(self) -> Symbols:
        signs = (self.task.sign, "=") * self.signs
        return tuple(dict.fromkeys((*self.task.symbols, *signs, *self.task.answer_symbols)))

    @functools.cached_property
    def layout(self) -> Layout:
        count, items = self.task.operand_count, self.operand_digits + 2 * len(self._border)
        tokens = count * (items + self.signs) + self.answer_digits - 1
        in_columns = self.reverse_answer and not self.task.modulus and not self._border
        return Layout(
            roles=tuple(map(self.role, self.vocabulary)),
            operand_count=count,
            columns=Columns(self._operand_order == 1) if in_columns else None,
            operand_width=None if self.signs else items,
            max_length=self.operand_digits,
            measure=lambda length: (tokens, max(self.answer_digits, items)),
        )

    @property
    def environment(self) -> Environment:
        return Empty()

    def render(self, problem: Problem) -> list[Span]:
        prompt, _, answer = self.outline(problem)
        return [Span(Writer.PROMPT, prompt), Span(Writer.MODEL, answer)]

    def slots(self, length: int) -> tuple[Slots, Slots]:
        prompt: Slots = []
        for index, after in enumerate(self._after):
            digits = slots_of(index, self.operand_digits, self._operand_order == -1)
            prompt += [*self._border, *digits, *after]
        return prompt, slots_of(len(self._after), self.answer_digits, self.reverse_answer)

    def outline(self, problem: Problem) -> Outline:
        prompt: Symbols = ()
        for operand, after in zip(problem.operands, self._after, strict=True):
            if len(operand) > self.operand_digits:
                raise InputError(
                    f"{quoted(self.task.write_problem(problem))} has an operand of "
                    f"{problem.length} digits; this model reads at most {self.operand_digits}."
                )
            digits = zero_padded(operand, self.operand_digits)[:: self._operand_order]
            prompt += self._border + digits + after
        answer = self.task.padded_answer(problem, self.operand_digits)
        return Outline(prompt, len(answer), answer[::-1] if self.reverse_answer else answer)

    def budget(self, needed: int) -> int:
        return needed

    def parse(self, output: Symbols) -> Symbols | None:
        if len(output) != self.answer_digits:
            return None
        return self.task.read_answer(output[::-1] if self.reverse_answer else output)

    def render_numbers(self, a: Any, b: Any, divide: Callable[..., Any] = divmod) -> list[Any]:
        """Renders arrays of operands for the lattice, as the ids of each token of the prompt."""
        digits = {}
        for index, operand in enumerate((a, b)):
            for power in range(self.operand_digits):
                operand, digits[index, power] = divide(operand, self.task.base)
        prompt, zeros = self.slots(self.operand_digits)[0], 0 * digits[0, 0]
        return [zeros + self.ids[x] if isinstance(x, str) else digits[x] for x in prompt]

    def parse_numbers(self, outputs_TxN: Any, zero: Any) -> tuple[Any, Any]:
        """Parses token ids.

        Returns the numbers, in the type of `zero`, and which outputs are numbers.
        """
        first, *rest = outputs_TxN[:: -1 if self.reverse_answer else 1]
        negative = (first == self.ids.get(MINUS, 0)) & self.task.signed
        numbers, is_number = zero, True
        for digit in (first * ~negative, *rest):
            numbers = numbers * self.task.base + digit
            is_number &= (digit >= 0) & (digit < self.task.base)
        if not self.task.signed:
            return numbers, is_number
        return numbers * (1 - 2 * negative), is_number & ~(negative & (numbers == 0))

    def join(self, symbols: Symbols) -> str:
        return self.task.write_answer(symbols)
