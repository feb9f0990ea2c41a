"""Fine steps in which programs convert, add and combine: our reconstruction of Qian et al.'s."""

from typing import ClassVar

from arith_jax.envs.programs import WORDS, Programs
from arith_jax.formats.base import END, RESULT, Span, Writer, span_of
from arith_jax.formats.steps import LONGEST_FINE_SUM
from arith_jax.formats.worked import STEPS, Worked, after_result, columns_of
from arith_jax.tasks.add import Add
from arith_jax.tasks.base import Problem, Symbols


class Calls(Worked):
    """Worked steps, in which the model calls programs for the arithmetic."""

    tasks: ClassVar = {"add": Add}

    def _words(self) -> Symbols:
        return STEPS, *WORDS

    @property
    def environment(self) -> Programs:
        return Programs(self.ids)

    def render(self, problem: Problem) -> list[Span]:
        self._require_at_most(problem, LONGEST_FINE_SUM, "the text grows with its square")
        spans = [span_of(Writer.PROMPT, [*self._question(problem), STEPS])]

        def call(function: str, arguments: list[Symbols], result: Symbols) -> None:
            spans.append(Span(Writer.MODEL, (function, *_listed(arguments), ")")))
            spans.append(Span(Writer.ENVIRONMENT, result))

        def combine(digit: str, so_far: Symbols) -> Symbols:
            call("combine(", [(digit,), so_far] if so_far else [(digit,)], (digit, *so_far))
            return digit, *so_far

        for operand in problem.operands:
            call("convert(", [operand], _listed([(digit,) for digit in operand]))
        so_far: Symbols = ()
        for x, y, carry_in, digit, carry in columns_of(problem):
            digits: list[Symbols] = [(x,), (y,), (carry_in,)]
            call("add(", digits[: 3 if so_far else 2], ("carry C:", carry, ",", "result", digit))
            so_far = combine(digit, so_far)
        if carry == "1":
            so_far = combine(carry, so_far)
        return [*spans, Span(Writer.MODEL, (RESULT, *so_far, END))]

    def answer_part(self, output: Symbols) -> Symbols:
        return after_result(output)

    def parse(self, output: Symbols) -> Symbols | None:
        return super().parse(after_result(output))

    def join(self, symbols: Symbols) -> str:
        return super().join(symbols).replace("( ", "(").replace(" )", ")")


def _listed(parts: list[Symbols]) -> Symbols:
    return tuple(symbol for part in parts for symbol in (",", *part))[1:]
