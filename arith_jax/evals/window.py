"""A rectangle of the operand lattice."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from arith_jax.errors import InputError
from arith_jax.formats.base import Format
from arith_jax.formats.padded import Padded

_INT64_DIGITS = 18


@dataclasses.dataclass(frozen=True)
class Window:
    a: range
    b: range

    @classmethod
    def checked(cls, a: range, b: range, text_format: Padded) -> Self:
        for name, span in (("a", a), ("b", b)):
            if not isinstance(span, range) or span.step != 1:
                raise InputError(f"{name} must be a range with step 1, such as range(0, 10_000).")
            subject = f"The range {span.start}:{span.stop} of {name}"
            if span.start < 0:
                raise InputError(f"{subject} starts below 0.")
            if span.start >= span.stop:
                fault = "empty" if span.start == span.stop else "reversed"
                raise InputError(f"{subject} is {fault}: LO:HI runs from LO up to, but not to, HI.")
            if span.stop > 10**text_format.operand_digits:
                raise InputError(
                    f"{subject} is too wide: this model reads operands of at most "
                    f"{text_format.operand_digits} digits."
                )
        return cls(a, b)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), len(self.b)

    @property
    def pairs(self) -> int:
        return len(self.a) * len(self.b)

    @property
    def name(self) -> str:
        return f"a{self.a.start}-{self.a.stop}_b{self.b.start}-{self.b.stop}"

    def operands(self) -> tuple[np.ndarray, np.ndarray]:
        """Every pair, ordered by a and then by b."""
        a, b = (np.arange(span.start, span.stop, dtype=np.int64) for span in (self.a, self.b))
        return np.repeat(a, len(b)), np.tile(b, len(a))

    def split(self, rows: int, columns: int) -> Iterator["Window"]:
        for row in range(0, len(self.a), rows):
            for column in range(0, len(self.b), columns):
                yield Window(self.a[row : row + rows], self.b[column : column + columns])


def lattice_format(text_format: Format) -> Padded:
    """The format, if the lattice can be scored in it."""
    if not isinstance(text_format, Padded):
        raise InputError("The lattice needs a run in the padded format.")
    if text_format.answer_digits > _INT64_DIGITS:
        raise InputError(
            f"The lattice holds answers of at most {_INT64_DIGITS} digits, and this model "
            f"writes {text_format.answer_digits}."
        )
    return text_format
