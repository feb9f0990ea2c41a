"""Sets of views: a place in the answer, and the sums that have the same query and right token.

A set lists, for each column, the choices of carry in, a's digit and b's digit that it allows. Its
sums are those made of allowed choices whose carries fit. K counts the choices for given carries.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arith_jax.certify.fixed_width.text import CONSTANT, FixedText


@functools.cache
def choices_of(base: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a column's three digits (2x2xKx3) by carry in and out, and which entries exist."""
    digits = np.zeros((2, 2, base * (base + 1) // 2, 3), np.int32)
    counts = np.zeros((2, 2, 1), int)
    for carry, a, b in itertools.product((0, 1), range(base), range(base)):
        out, digit = divmod(carry + a + b, base)
        digits[carry, out, counts[carry, out, 0]] = a, b, digit
        counts[carry, out] += 1
    return digits, np.arange(digits.shape[2]) < counts


class Sets(NamedTuple):
    """Holds N sets. Every allowed choice occurs in one of its set's sums."""

    allowed_NxCx2x2xK: np.ndarray
    place_N: np.ndarray
    query_N: np.ndarray
    """The digit that the model has just read, or 0 if that token is a constant."""
    right_N: np.ndarray
    """The token that it must write."""

    @property
    def size(self) -> int:
        return len(self.place_N)

    def pick(self, index: slice | np.ndarray) -> "Sets":
        return Sets(*(x[index] for x in self))

    def joined(self, other: "Sets") -> "Sets":
        return Sets(*map(np.concatenate, zip(self, other, strict=True)))

    def counts(self) -> np.ndarray:
        """Returns how many sums each set has, as Python's integers."""
        ways_NxCx2x2 = self.allowed_NxCx2x2xK.sum(axis=-1).astype(object)
        return functools.reduce(np.matmul, ways_NxCx2x2.swapaxes(0, 1))[:, 0, 0]

    def within(self, allowed_NxCx2x2xK: np.ndarray) -> "Sets":
        """Returns the parts that have only these choices, without those that are empty."""
        allowed = self.allowed_NxCx2x2xK & allowed_NxCx2x2xK
        moves_NxCx2x2 = allowed.any(axis=-1)
        moves_NxCx2x2[:, 0, 1] = False  # No carry enters the units.
        columns = range(1, allowed.shape[1])
        for column in columns:
            moves_NxCx2x2[:, column] &= moves_NxCx2x2[:, column - 1].any(axis=1)[:, :, None]
        for column in reversed(columns):
            moves_NxCx2x2[:, column - 1] &= moves_NxCx2x2[:, column].any(axis=2)[:, None]
        parts = self._replace(allowed_NxCx2x2xK=allowed & moves_NxCx2x2[..., None])
        return parts.pick(moves_NxCx2x2[:, 0].any(axis=(1, 2)))

    def cut(self, columns_N: np.ndarray, halves_Nx2x2xK: np.ndarray) -> list["Sets"]:
        """Cuts each set in two: with those of this column's choices, and without them.

        A half that would cut nothing off gives way to the first half of the column's choices.
        """
        rows = np.arange(self.size)
        own = self.allowed_NxCx2x2xK[rows, columns_N]
        sizes, taken = (x.sum(axis=(1, 2, 3), keepdims=True) for x in (own, own & halves_Nx2x2xK))
        ranks = own.reshape(self.size, np.prod(own.shape[1:])).cumsum(axis=1).reshape(own.shape)
        halves = np.where(taken % sizes == 0, 2 * ranks <= sizes, halves_Nx2x2xK)
        parts = np.ones((2, *self.allowed_NxCx2x2xK.shape), bool)
        parts[:, rows, columns_N] = halves, ~halves
        return list(map(self.within, parts))

    def sums(self, base: int) -> tuple[np.ndarray, np.ndarray]:
        """Lists all sums of all sets. Returns each one's set, and its digits (Nx3xC)."""
        owners, carries = np.arange(self.size), np.zeros(self.size, int)
        digits = np.zeros((self.size, 3, 0), np.int8)
        for allowed_Nx2x2xK in self.allowed_NxCx2x2xK.swapaxes(0, 1):
            rows, outs, choices = np.nonzero(allowed_Nx2x2xK[owners, carries])
            column = choices_of(base)[0][carries[rows], outs, choices, :, None].astype(np.int8)
            digits, owners, carries = np.dstack([digits[rows], column]), owners[rows], outs
        return owners, digits


def first_sets(text: FixedText) -> Iterator[Sets]:
    """Yields sets that hold each view once: for each place and query, one for each right token."""
    digits_2x2xKx3, exists_2x2xK = choices_of(text.base)
    everything = np.tile(exists_2x2xK, (text.columns, 1, 1, 1))
    everything[-1] &= ~digits_2x2xKx3[..., :2].any(axis=-1)

    def cases(slot: int) -> list[tuple[int, int, np.ndarray]]:
        """Returns each digit and token that may stand here, with the choices that put it there."""
        if text.sources_L[slot] == CONSTANT:
            return [(0, text.constants_L[slot], everything)]
        number, column = divmod(text.sources_L[slot], text.columns)
        elsewhere = np.arange(text.columns)[:, None, None, None] != column
        fitting = (elsewhere | (digits_2x2xKx3[..., number] == x) for x in range(text.base))
        return list(zip(range(text.base), text.ids_X, fitting, strict=True))

    for place in range(text.places):
        _, rights, for_right = map(np.array, zip(*cases(text.prompt + place), strict=True))
        for query, _, for_query in cases(text.prompt + place - 1):
            places, queries = (np.full(len(rights), x, np.int32) for x in (place, query))
            sets = Sets(for_right & everything, places, queries, rights.astype(np.int32))
            yield sets.within(for_query)
