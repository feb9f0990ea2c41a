"""Written steps before the answer. The wording is our reconstruction of Qian et al.'s figures."""

import abc
import functools
from typing import ClassVar

from ml_collections import ConfigDict

from arith_jax.errors import InputError
from arith_jax.formats.base import END, RESULT, Span, Token, Writer, span_of
from arith_jax.formats.plain import Plain
from arith_jax.tasks.add import Add
from arith_jax.tasks.arithmetic import zero_padded
from arith_jax.tasks.base import DIGITS, Problem, Symbols, Task
from arith_jax.tasks.reverse import Reverse

_STEPS = "steps:"
_LONGEST_FINE_SUM = 200


class _Steps(Plain):
    tasks: ClassVar[dict[str, type[Task]]]

    def __init__(self, task: Task, options: ConfigDict) -> None:
        if not isinstance(task, tuple(self.tasks.values())):
            raise InputError(
                f"The {options.name} format has steps for {' and '.join(self.tasks)} only."
            )
        super().__init__(task, options)

    @abc.abstractmethod
    def _words(self) -> Symbols: ...

    @abc.abstractmethod
    def _steps(self, problem: Problem) -> list[Token]: ...

    @functools.cached_property
    def vocabulary(self) -> Symbols:
        return (*Plain(self.task, self.options).vocabulary, _STEPS, *self._words())

    @property
    def columns(self) -> None:
        return None

    def render(self, problem: Problem) -> list[Span]:
        return [
            span_of(Writer.PROMPT, [*self._question(problem), _STEPS]),
            span_of(Writer.MODEL, [*self._steps(problem), RESULT, *self._answer(problem), END]),
        ]

    def answer_part(self, output: Symbols) -> Symbols:
        return output[output.index(RESULT) + 1 :] if RESULT in output else ()

    def parse(self, output: Symbols) -> Symbols | None:
        return super().parse(self.answer_part(output))

    def _split(self, problem: Problem) -> list[Token]:
        tokens: list[Token] = []
        for operand in problem.operands:
            tokens += ["split", *self._placed(operand)]
        return tokens


def _digit_pairs(problem: Problem) -> list[tuple[str, str]]:
    a, b = (zero_padded(operand, problem.length)[::-1] for operand in problem.operands)
    return list(zip(a, b, strict=True))


class CoarseSteps(_Steps):
    tasks: ClassVar = {"add": Add}

    def _words(self) -> Symbols:
        return "split", "column"

    def _steps(self, problem: Problem) -> list[Token]:
        tokens = self._split(problem)
        for column, (x, y) in enumerate(_digit_pairs(problem)):
            tokens += ["column", (x, column), (y, column)]
        return tokens


class FineSteps(_Steps):
    tasks: ClassVar = {"add": Add, "reverse": Reverse}

    def _words(self) -> Symbols:
        if isinstance(self.task, Add):
            return "split", "column", "in", "sum", "out", "combine"
        return "reversed", "lookup", *_names(self.options.max_length)

    def _steps(self, problem: Problem) -> list[Token]:
        return self._add(problem) if isinstance(self.task, Add) else self._reverse(problem)

    def _add(self, problem: Problem) -> list[Token]:
        self._require_at_most(problem, _LONGEST_FINE_SUM, "the text grows with its square")
        tokens, carry = self._split(problem), 0
        so_far: list[Token] = []
        for column, (x, y) in enumerate(_digit_pairs(problem)):
            tokens += ["column", (x, column), (y, column), "in", DIGITS[carry]]
            carry, digit = divmod(int(x) + int(y) + carry, 10)
            so_far.insert(0, (DIGITS[digit], column))
            tokens += ["sum", so_far[0], "out", DIGITS[carry], "combine", *so_far]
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
