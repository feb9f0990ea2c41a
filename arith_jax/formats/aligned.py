"""Numbers padded to the problem's own length, as in Cho et al.: `<start> 0 7 + 9 5 = 2 0 1`."""

from ml_collections import ConfigDict

from arith_jax.formats.base import END, Format, Slots, Span, Token, Writer, slots_of, span_of
from arith_jax.formats.column_automata import SumColumns
from arith_jax.positions.layout import Columns, Role
from arith_jax.tasks.add import Add
from arith_jax.tasks.base import Problem, Symbols, Task
from arith_jax.tasks.digits import zero_padded
from arith_jax.tasks.numeric import NumericTask, as_numeric

_START = "<start>"
_BLANK = "_"


class Aligned(Format):
    """Pads operands with zeros to the longest of them, so that their columns line up."""

    task: NumericTask

    def __init__(self, task: Task, options: ConfigDict) -> None:
        need = "The aligned format writes numbers. For this task, use `plain`"
        super().__init__(as_numeric(task, need), options)
        self._signs = [task.sign] * (task.operand_count - 1) + ["="]
        self._reverse_operands: bool = options.reverse_operands
        self._reverse_answer: bool = options.reverse_answer
        self._blank: Symbols = (_BLANK,) if options.blank_column else ()

    @property
    def vocabulary(self) -> Symbols:
        task = self.task
        symbols = *task.symbols, task.sign, "=", _START, END, *self._blank, *task.answer_symbols
        return tuple(dict.fromkeys(symbols))

    def role(self, symbol: str) -> Role:
        return Role.ITEM if symbol == _BLANK else super().role(symbol)

    @property
    def columns(self) -> Columns | None:
        in_columns = self._reverse_answer and not self.task.modulus
        return Columns(not self._reverse_operands) if in_columns else None

    @property
    def automaton(self) -> SumColumns | None:
        task = self.task
        if self.columns and isinstance(task, Add) and 2 <= task.operand_count <= task.base:
            return SumColumns(task, _START, tuple(self._signs), self._blank)
        return None

    def render(self, problem: Problem) -> list[Span]:
        width = problem.length
        prompt: list[Token] = [_START]
        for operand, sign in zip(problem.operands, self._signs, strict=True):
            digits = self._blank + zero_padded(operand, width)
            prompt += [*_placed(digits, self._reverse_operands), sign]
        answer = self.task.padded_answer(problem, width)
        return [
            span_of(Writer.PROMPT, prompt),
            span_of(Writer.MODEL, [*_placed(answer, self._reverse_answer), END]),
        ]

    def slots(self, length: int) -> tuple[Slots, Slots]:
        prompt: Slots = [_START]
        for index, sign in enumerate(self._signs):
            digits: Slots = [*self._blank, *slots_of(index, length, units_first=False)]
            prompt += [*(digits[::-1] if self._reverse_operands else digits), sign]
        places = self.task.answer_digits(length)
        return prompt, [*slots_of(len(self._signs), places, self._reverse_answer), END]

    def parse(self, output: Symbols) -> Symbols | None:
        return self.task.read_answer(output[::-1] if self._reverse_answer else output)


def _placed(digits: Symbols, units_first: bool) -> list[Token]:
    tokens: list[Token] = [(digit, column) for column, digit in enumerate(digits[::-1])]
    return tokens if units_first else tokens[::-1]
