"""What a format tells position schemes about its text."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.types import NO_TOKEN


class Role(enum.IntEnum):
    """Classifies a token, for the position schemes that count digits."""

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
    """Declares that items line up in columns, numbered in the order of the written answer."""

    operands_descend: bool = False
    """Whether operands are written in the opposite order."""


class Extents(NamedTuple):
    """Holds the sizes of the texts of problems of length 1, 2 and so on up to `max_length`."""

    tokens: np.ndarray
    """The most tokens that the model reads."""
    items: np.ndarray
    """The most items in one number."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """Describes a format's text, so that its numbers and columns follow from token ids alone."""

    roles: tuple[Role, ...]
    """The role of each token id."""
    operand_count: int
    columns: Columns | None
    """None if a token's column does not follow from the prompt and the tokens before it."""
    operand_width: int | None
    """Set if operands end after this many items, with no sign."""
    max_length: int
    """The length of the longest problem that tables of positions must hold."""
    measure: Callable[[int], tuple[int, int]]
    """Returns the two `Extents` at one problem length."""
    tags: bool = False
    """Whether the model reads the prompt alone, and the targets are labels for its tokens."""

    def text(self, prompts_PxB: Any, targets_TxB: Any) -> jax.Array:
        """Returns the tokens that the model reads (LxB). The last T are followed by the targets."""
        if self.tags:
            return left_aligned(prompts_PxB, len(targets_TxB))
        return jnp.concatenate([prompts_PxB, targets_TxB[:-1]])

    def text_length(self, prompt: int, target: int) -> int:
        """Returns how many tokens `text` has."""
        return target if self.tags else prompt + target - 1

    @functools.cached_property
    def extents(self) -> Extents:
        """Interpolates the texts' sizes between a few lengths. Being convex, they err upwards."""
        probes = sorted({min(2**power, self.max_length) for power in range(15)})
        lengths = np.arange(1, self.max_length + 1)
        measured = zip(*map(self.measure, probes), strict=True)
        lines = (np.ceil(np.interp(lengths, probes, values) - 1e-6) for values in measured)
        return Extents(*(line.astype(np.int32) for line in lines))

    def role(self, tokens: jax.Array) -> jax.Array:
        """Returns each token's role. Padding is `Role.OTHER`."""
        return jnp.where(tokens >= 0, jnp.array(self.roles, jnp.int32)[tokens], int(Role.OTHER))

    def operand_lengths(self, prompt_P: jax.Array) -> jax.Array:
        """Counts the items in each operand of a prompt."""
        roles_P = self.role(prompt_P)
        items_P = roles_P == Role.ITEM
        if self.operand_width:
            return jnp.full(self.operand_count, self.operand_width, jnp.int32)
        operands_P = jnp.cumsum(roles_P == Role.SIGN)
        return (items_P & (operands_P == jnp.arange(self.operand_count)[:, None])).sum(axis=1)


def left_aligned(prompts_PxB: Any, length: int = 0) -> jax.Array:
    """Moves each prompt's padding to its right. The result has `length` rows, or else as many."""
    rows = jnp.arange(length or len(prompts_PxB))[:, None] + (prompts_PxB == NO_TOKEN).sum(axis=0)
    return jnp.take_along_axis(prompts_PxB, rows, axis=0, mode="fill", fill_value=NO_TOKEN)
