"""Puts a marker before each item of another format, one marker to a column."""

import functools
import hashlib
import itertools
import string
from collections.abc import Sequence

import numpy as np

from arith_jax.errors import InputError
from arith_jax.formats.base import Format, Span
from arith_jax.formats.template import pads_numbers
from arith_jax.positions.layout import Columns, Role
from arith_jax.tasks.base import Problem, Symbols
from arith_jax.tasks.numeric import as_numeric

_UNSEEN = "^"
"""Among random markers, that of a column which the prompt lacks. No model could guess another."""


class Marked(Format):
    """Another format's text, with positional markers."""

    def __init__(self, inner: Format) -> None:
        super().__init__(inner.task, inner.options)
        self._inner = inner
        self._kind: str = inner.options.markers
        self._longest: int = inner.options.max_length
        self._alphabet = _letters(self._longest + self._extra(self._longest), inner.vocabulary)
        self._markers = dict.fromkeys([*self._alphabet, *[_UNSEEN] * (self._kind == "random")])
        padded = pads_numbers(inner.options)
        if padded and (self._kind != "ordered" or inner.options.operand_digits > self._longest):
            raise InputError(
                "Markers on the columns of pad() need format.markers=ordered, and a "
                "format.max_length of at least format.operand_digits."
            )
        ones = [1] * inner.task.operand_count
        probe = inner.render(inner.task.draw(np.random.RandomState(0), ones, 0.0))
        if not any(span.columns for span in probe) or inner.environment.replies:
            raise InputError(
                f"The {inner.options.name} format has no place for markers. Use `aligned` or "
                "`plain`, or set format.markers to none."
            )

    @functools.cached_property
    def vocabulary(self) -> Symbols:
        return (*self._inner.vocabulary, *self._markers)

    @property
    def columns(self) -> Columns | None:
        return self._inner.columns

    def role(self, symbol: str) -> Role:
        return Role.MARKER if symbol in self._markers else self._inner.role(symbol)

    def render(self, problem: Problem) -> list[Span]:
        self._require_at_most(problem, self._longest, "format.max_length sets its markers")
        markers = self._choose(problem)
        spans = []
        for span in self._inner.render(problem):
            symbols: list[str] = []
            for symbol, column in itertools.zip_longest(span.symbols, span.columns):
                symbols += [symbol] if column is None else [markers[column], symbol]
            spans.append(Span(span.writer, tuple(symbols)))
        return spans

    def written(self, symbol: str) -> str:
        return self._inner.written(symbol)

    def answer_part(self, output: Symbols) -> Symbols:
        return self._inner.answer_part(output)

    def parse(self, output: Symbols) -> Symbols | None:
        return self._inner.parse(tuple(x for x in output if x not in self._markers))

    def _extra(self, length: int) -> int:
        """Counts the columns that an answer may have beyond its operands', such as a carry."""
        if not self.task.writes_numbers:
            return 1
        return max(as_numeric(self.task, "").answer_digits(length) - length, 0)

    def _choose(self, problem: Problem) -> Sequence[str]:
        """Returns each column's marker.

        Random choices are a hash of the problem, so it is written alike wherever it occurs.
        """
        alphabet, extra = self._alphabet, self._extra(problem.length)
        if self._kind == "ordered":
            return alphabet
        digest = hashlib.shake_128(self.task.write_problem(problem).encode())
        draws = np.frombuffer(digest.digest(4 * len(alphabet)), "<u4")
        if self._kind == "consecutive":
            return alphabet[int(draws[0]) % (len(alphabet) - problem.length - extra + 1) :]
        shuffled = draws.argsort(kind="stable")[: problem.length].tolist()
        return [*(alphabet[index] for index in shuffled), *[_UNSEEN] * extra]


def _letters(count: int, taken: Symbols) -> Symbols:
    """Returns names for markers: A to Z, then AA, AB and so on."""
    words = (itertools.product(string.ascii_uppercase, repeat=n) for n in itertools.count(1))
    free = (x for x in map("".join, itertools.chain.from_iterable(words)) if x not in taken)
    return tuple(itertools.islice(free, count))
