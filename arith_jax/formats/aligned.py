"""Numbers padded to the problem's own length, as in Cho et al.: `<start> 0 7 + 9 5 = 2 0 1`."""

from ml_collections import ConfigDict

from arith_jax.errors import InputError
from arith_jax.formats.base import END, Format, Span, Token, Writer, span_of
from arith_jax.positions.layout import Columns, Role
from arith_jax.tasks.base import DIGITS, Problem, Symbols, Task
from arith_jax.tasks.numeric import number, zero_padded

_START = "<start>"
_BLANK = "_"


class Aligned(Format):
    """Pads operands with zeros to the longest of them, so that their columns line up."""

    def __init__(self, task: Task, options: ConfigDict) -> None:
        if not task.has_lattice:
            raise InputError("The aligned format writes numbers. For this task, use `plain`.")
        super().__init__(task, options)
        self._reverse_operands: bool = options.reverse_operands
        self._reverse_answer: bool = options.reverse_answer
        self._blank: Symbols = (_BLANK,) if options.blank_column else ()

    @property
    def vocabulary(self) -> Symbols:
        return (*DIGITS, self.task.sign, "=", _START, END, *self._blank)

    def role(self, symbol: str) -> Role:
        return Role.ITEM if symbol == _BLANK else super().role(symbol)

    @property
    def columns(self) -> Columns | None:
        return Columns(not self._reverse_operands) if self._reverse_answer else None

    def render(self, problem: Problem) -> list[Span]:
        width = problem.length
        operands = (self._blank + zero_padded(operand, width) for operand in problem.operands)
        a, b = (_placed(operand, self._reverse_operands) for operand in operands)
        answer = zero_padded(self.task.solve(problem), self.task.answer_digits(width))
        return [
            span_of(Writer.PROMPT, [_START, *a, self.task.sign, *b, "="]),
            span_of(Writer.MODEL, [*_placed(answer, self._reverse_answer), END]),
        ]

    def parse(self, output: Symbols) -> Symbols | None:
        if not output or not set(output) <= set(DIGITS):
            return None
        return number(output[::-1] if self._reverse_answer else output)


def _placed(digits: Symbols, units_first: bool) -> list[Token]:
    tokens: list[Token] = [(digit, column) for column, digit in enumerate(digits[::-1])]
    return tokens if units_first else tokens[::-1]
