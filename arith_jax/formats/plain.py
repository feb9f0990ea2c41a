"""Qian et al.'s plain form: `question: 1 1 + 2 5 result: 3 6`."""

import functools
from collections.abc import Iterable, Sequence

from arith_jax.formats.automaton import Automaton
from arith_jax.formats.base import END, RESULT, Format, Span, Token, Writer, span_of
from arith_jax.formats.column_automata import ListColumns
from arith_jax.positions.layout import Columns
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.lists import Copy, Reverse


class Plain(Format):
    """The question and then the answer, with no padding and no steps."""

    @functools.cached_property
    def vocabulary(self) -> Symbols:
        task = self.task
        signs = (task.sign,) if task.operand_count > 1 else ()
        words = (
            *task.symbols,
            *signs,
            task.separator,
            task.instruction,
            RESULT,
            END,
            *task.answer_symbols,
        )
        return tuple(dict.fromkeys(filter(None, words)))

    @functools.cached_property
    def _marked(self) -> bool:
        return self.options.markers != "none"

    @property
    def columns(self) -> Columns | None:
        # A number's first digit is its highest, whose column depends on a carry still to come.
        alignment = self.task.alignment
        return alignment and Columns(operands_descend=alignment == "mirrored")

    @property
    def automaton(self) -> Automaton | None:
        lines_up = self.columns and isinstance(self.task, Copy | Reverse)
        return ListColumns(self.task) if lines_up else None

    def render(self, problem: Problem) -> list[Span]:
        return [
            span_of(Writer.PROMPT, [*self._question(problem), RESULT]),
            span_of(Writer.MODEL, [*self._answer(problem), END]),
        ]

    def parse(self, output: Symbols) -> Symbols | None:
        items = output[::2] if self.task.separator else output
        return self.task.read_answer(items) if tuple(self._separated(items)) == output else None

    def _question(self, problem: Problem) -> list[Token]:
        tokens: list[Token] = []
        for operand in problem.operands:
            tokens += [self.task.sign, *self._separated(self._placed(operand))]
        return [self.task.instruction, *tokens[1:]]

    def _answer(self, problem: Problem) -> list[Token]:
        """Returns the answer's tokens.

        As in the paper, a reversed list is written without markers.
        """
        answer = self.task.solve(problem)
        marked = self.task.writes_numbers or self.task.alignment == "same"
        return self._separated(self._placed(answer) if marked else answer)

    def _placed(self, items: Symbols) -> Sequence[Token]:
        """Gives each item its column.

        A number's columns count from its units, and a list's from its first item.
        """
        if not self._marked:
            return items
        columns = range(len(items))[:: -1 if self.task.writes_numbers else 1]
        return list(zip(items, columns, strict=True))

    def _separated(self, items: Iterable[Token]) -> list[Token]:
        separator = self.task.separator
        return [x for item in items for x in (separator, item)][1:] if separator else list(items)
