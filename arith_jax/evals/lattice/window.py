"""A rectangle of the operand lattice."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from arith_jax.config.keys import MAX_SAMPLED_PAIRS
from arith_jax.errors import InputError
from arith_jax.evals.lattice.numbers import lattice_task
from arith_jax.formats.base import Format
from arith_jax.tasks.digits import digits_of

WHOLE = range(10_000)
"""The default range of each operand.

For a model that cannot read operands this wide, `Window.checked` narrows it to all that it reads.
"""
_DRAWN_AT_ONCE = 50_000  # Which pairs a seed gives depends on it.


@dataclasses.dataclass(frozen=True)
class Window:
    """A rectangle of operand pairs: every value in the range `a` with every value in `b`."""

    a: range
    b: range

    @classmethod
    def checked(cls, a: range, b: range, text_format: Format) -> Self:
        task, widest = lattice_task(text_format), text_format.layout.max_length
        if task.base ** min(widest, 20) < WHOLE.stop:
            a, b = (range(task.base**widest) if x is WHOLE else x for x in (a, b))
        for name, span in (("a", a), ("b", b)):
            if not isinstance(span, range) or span.step != 1:
                raise InputError(f"{name} must be a range with step 1, such as range(0, 10_000).")
            window = f"The range {span.start}:{span.stop} of {name}"
            if span.start < 0:
                raise InputError(f"{window} starts below 0.")
            if span.start >= span.stop:
                fault = "empty" if span.start == span.stop else "reversed"
                raise InputError(f"{window} is {fault}: LO:HI runs from LO up to, but not to, HI.")
            if span.stop > task.base ** min(widest, 1_000):
                raise InputError(
                    f"{window} is too wide: this model reads operands of at most {widest} digits."
                )
            if not task.fits_int64(len(digits_of(span.stop - 1, task.base))):
                raise InputError(
                    f"{window} is too wide: the lattice holds answers of at most "
                    f"{task.int64_digits} digits. `eval lengths` goes further."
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

    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        a, b = (np.arange(span.start, span.stop, dtype=np.int64) for span in (self.a, self.b))
        return a, b

    def operands(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns every pair, ordered by a and then by b."""
        a, b = self.sides()
        return np.repeat(a, len(b)), np.tile(b, len(a))

    def sample(self, rng: np.random.RandomState, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Draws independent, uniform pairs."""
        a_N, b_N = (rng.randint(x.start, x.stop, size, np.int64) for x in (self.a, self.b))
        return a_N, b_N

    def samples(self, seed: int, size: int, at_once: int) -> Iterator[list[np.ndarray]]:
        """Draws a sample of `size` pairs, and yields it in chunks of about `at_once` pairs.

        Each chunk is an array of a and an array of b.
        """
        rng, draws = np.random.RandomState(seed), range(0, size, _DRAWN_AT_ONCE)
        for part in np.array_split(draws, -(-size // at_once)):
            drawn = [self.sample(rng, min(_DRAWN_AT_ONCE, size - start)) for start in part]
            yield [np.concatenate(side) for side in zip(*drawn, strict=True)]

    def split(self, rows: int, columns: int) -> Iterator["Window"]:
        for row in range(0, len(self.a), rows):
            for column in range(0, len(self.b), columns):
                yield Window(self.a[row : row + rows], self.b[column : column + columns])


def check_sample(size: int, seed: int) -> None:
    if not isinstance(size, int) or not 1 <= size <= MAX_SAMPLED_PAIRS:
        raise InputError(f"A sample has from 1 to {MAX_SAMPLED_PAIRS:,} pairs, not {size!r}.")
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise InputError(f"The sample's seed must be from 0 to 2**32 - 1, not {seed!r}.")
