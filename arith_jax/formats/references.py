"""Every item has a marker, and is copied by reference: our reconstruction of Qian et al.'s.

Rows a and b are the operands, c the carries and r the result. `@a0` refers to `a0`.
"""

import functools
from typing import ClassVar

from arith_jax.envs.references import References
from arith_jax.formats.base import END, RESULT, Span, Writer
from arith_jax.formats.worked import STEPS, Worked, after_result, columns_of
from arith_jax.positions.layout import Role
from arith_jax.tasks.add import Add
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.lists import Copy, Reverse


class Referenced(Worked):
    """The model writes markers, and the environment writes the items that they refer to."""

    tasks: ClassVar = {"copy": Copy, "reverse": Reverse, "add": Add}

    @functools.cached_property
    def _markers(self) -> dict[str, None]:
        rows = "abcr" if isinstance(self.task, Add) else "a"
        placed = [f"{row}{index}" for row in rows for index in range(self.options.max_length + 1)]
        return dict.fromkeys([*placed, *(f"@{marker}" for marker in placed)])

    def _words(self) -> Symbols:
        return STEPS, "=", *self._markers

    def role(self, symbol: str) -> Role:
        return Role.MARKER if symbol in self._markers else super().role(symbol)

    @property
    def environment(self) -> References:
        placed = len(self._markers) // 2
        return References(len(self.task.symbols), self.ids["a0"], placed, self.ids[END])

    def render(self, problem: Problem) -> list[Span]:
        self._require_at_most(
            problem, self.options.max_length, "format.max_length sets its markers"
        )
        adds = isinstance(self.task, Add)
        values: dict[str, str] = {}
        prompt = [self.task.instruction]
        for row, operand in zip("ab", problem.operands, strict=False):
            # A number's markers count from its units, and a list's from its first item.
            names = [f"{row}{index}" for index in range(len(operand))][:: -1 if adds else 1]
            values |= dict(zip(names, operand, strict=True))
            prompt += [self.task.sign] * (row == "b")
            prompt += [symbol for name in names for symbol in (name, values[name])]
        spans = [Span(Writer.PROMPT, (*prompt, STEPS))]

        def write(*symbols: str) -> None:
            spans.append(Span(Writer.MODEL, symbols))

        def refer(marker: str) -> None:
            write(f"@{marker}")
            spans.append(Span(Writer.ENVIRONMENT, (values[marker],)))

        answer = list(values)[:: -1 if isinstance(self.task, Reverse) else 1]
        if adds:
            for index, column in enumerate(columns_of(problem)):
                for marker in filter(values.__contains__, (f"{row}{index}" for row in "abc")):
                    refer(marker)
                write("=", f"r{index}", column.digit, f"c{index + 1}", column.carry_out)
                values |= {f"r{index}": column.digit, f"c{index + 1}": column.carry_out}
            answer = [f"c{problem.length}"] * int(column.carry_out)
            answer += [f"r{index}" for index in reversed(range(problem.length))]
        write(RESULT)
        for marker in answer:
            refer(marker)
        write(END)
        return spans

    def answer_part(self, output: Symbols) -> Symbols:
        """Returns the answer's items, however they got there."""
        return tuple(x for x in after_result(output) if x not in self._markers)

    def parse(self, output: Symbols) -> Symbols | None:
        items = self.answer_part(output)
        separated = [x for item in items for x in (self.task.separator, item) if x]
        return super().parse(tuple(separated[1:] if self.task.separator else separated))
