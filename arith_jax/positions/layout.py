"""What a format tells position schemes about its text."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Role(enum.IntEnum):
    """What a token is, for schemes that count digits."""

    OTHER = 0
    ITEM = 1
    """A digit, or one of a list's items."""
    MARKER = 2
    """Stands before the item that it marks."""
    SEPARATOR = 3
    """Stands between two items."""
    SIGN = 4
    """Ends an operand, as `+` and `=` do."""


@dataclasses.dataclass(frozen=True)
class Columns:
    """Items line up in columns, numbered in the order in which the answer is written."""

    operands_descend: bool = False
    """Whether operands are written in the opposite order."""


class Extents(NamedTuple):
    """For problems of length 1, 2 and so on up to `Layout.max_length`."""

    tokens: np.ndarray
    """The most tokens that the model reads."""
    items: np.ndarray
    """The most items in one number."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """Enough about a text to find its numbers and columns from token ids alone."""

    roles: tuple[Role, ...]
    """Of each token id."""
    operand_count: int
    columns: Columns | None
    """None if a token's column does not follow from the prompt and the tokens before it."""
    operand_width: int | None
    """Set if operands end after this many items, with no sign."""
    max_length: int
    """Of the longest problem that tables of positions must hold."""
    measure: Callable[[int], tuple[int, int]]
    """The two `Extents` at one length."""

    @functools.cached_property
    def extents(self) -> Extents:
        """Measured at a few lengths. Both are convex, so a straight line between errs upwards."""
        probes = sorted({min(2**power, self.max_length) for power in range(15)})
        lengths = np.arange(1, self.max_length + 1)
        measured = zip(*map(self.measure, probes), strict=True)
        lines = (np.ceil(np.interp(lengths, probes, values) - 1e-6) for values in measured)
        return Extents(*(line.astype(np.int32) for line in lines))

    def role(self, tokens: jax.Array) -> jax.Array:
        """Padding is `Role.OTHER`."""
        return jnp.where(tokens >= 0, jnp.array(self.roles, jnp.int32)[tokens], int(Role.OTHER))

    def operand_lengths(self, prompt_P: jax.Array) -> jax.Array:
        """The number of items in each operand."""
        roles_P = self.role(prompt_P)
        items_P = roles_P == Role.ITEM
        if self.operand_width:
            return jnp.full(self.operand_count, self.operand_width, jnp.int32)
        operands_P = jnp.cumsum(roles_P == Role.SIGN)
        return (items_P & (operands_P == jnp.arange(self.operand_count)[:, None])).sum(axis=1)
