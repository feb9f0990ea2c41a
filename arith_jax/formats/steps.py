"""Written steps before the answer. The wording is our reconstruction of Qian et al.'s figures."""

import abc
from typing import ClassVar

from arith_jax.formats.base import END, RESULT, Span, Token, Writer, span_of
from arith_jax.formats.worked import STEPS, Worked, after_result, columns_of
from arith_jax.tasks.add import Add
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.lists import Reverse

LONGEST_FINE_SUM = 200


class _Steps(Worked):
    @abc.abstractmethod
    def _steps(self, problem: Problem) -> list[Token]: ...

    def render(self, problem: Problem) -> list[Span]:
        return [
            span_of(Writer.PROMPT, [*self._question(problem), STEPS]),
            span_of(Writer.MODEL, [*self._steps(problem), RESULT, *self._answer(problem), END]),
        ]

    def answer_part(self, output: Symbols) -> Symbols:
        return after_result(output)

    def parse(self, output: Symbols) -> Symbols | None:
        return super().parse(self.answer_part(output))

    def _split(self, problem: Problem) -> list[Token]:
        tokens: list[Token] = []
        for operand in problem.operands:
            tokens += ["split", *self._placed(operand)]
        return tokens


class CoarseSteps(_Steps):
    """A short step for each column."""

    tasks: ClassVar = {"add": Add}

    def _words(self) -> Symbols:
        return STEPS, "split", "column"

    def _steps(self, problem: Problem) -> list[Token]:
        tokens = self._split(problem)
        for column, (x, y, *_) in enumerate(columns_of(problem)):
            tokens += ["column", (x, column), (y, column)]
        return tokens


class FineSteps(_Steps):
    """A detailed step for each column."""

    tasks: ClassVar = {"add": Add, "reverse": Reverse}

    def _words(self) -> Symbols:
        if isinstance(self.task, Add):
            return STEPS, "split", "column", "in", "sum", "out", "combine"
        return STEPS, "reversed", "lookup", *_names(self.options.max_length)

    def _steps(self, problem: Problem) -> list[Token]:
        return self._add(problem) if isinstance(self.task, Add) else self._reverse(problem)

    def _add(self, problem: Problem) -> list[Token]:
        self._require_at_most(problem, LONGEST_FINE_SUM, "the text grows with its square")
        tokens = self._split(problem)
        so_far: list[Token] = []
        for column, (x, y, carry_in, digit, carry_out) in enumerate(columns_of(problem)):
            tokens += ["column", (x, column), (y, column), "in", carry_in]
            so_far.insert(0, (digit, column))
            tokens += ["sum", so_far[0], "out", carry_out, "combine", *so_far]
        return tokens

    def _reverse(self, problem: Problem) -> list[Token]:
        self._require_at_most(problem, self.options.max_length, "format.max_length names no more")
        named = list(zip(_names(problem.length), self._placed(problem.operands[0]), strict=True))
        return [
            *(token for pair in named for token in pair),
            "reversed",
            *(name for name, _ in named[::-1]),
            "lookup",
            *(token for pair in named[::-1] for token in pair),
        ]


def _names(count: int) -> list[str]:
    return [f"#{index + 1}" for index in range(count)]
