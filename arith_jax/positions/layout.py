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
    """Classifies a token for the position schemes that count digits or follow markers.

    `Format.role` gives each symbol its role. The schemes `abacus`, `coupled`, `column` and `marker`
    compute position ids from the roles.

    Example:
        >>> class TwoDigitTokens(extend.Format):  # Also needs vocabulary, render and parse.
        ...     def role(self, symbol):
        ...         return extend.Role.ITEM if symbol.isdigit() else super().role(symbol)
    """

    OTHER = 0
    """Any token that has none of the other roles, such as `END`. Padding has this role too."""
    ITEM = 1
    """A digit of a number, or an item of a list."""
    MARKER = 2
    """A marker, which stands before the item whose place it marks."""
    SEPARATOR = 3
    """A token that stands between two items, such as a comma."""
    SIGN = 4
    """A token that ends an operand, such as `+` or `=`."""


@dataclasses.dataclass(frozen=True)
class Columns:
    """Declares that the items of a format's operands line up in columns with the answer's items.

    A format returns a `Columns` from `Format.columns`. The position schemes `coupled` and `column`
    then give the items of one column the same id. Columns are numbered in the order in which the
    answer is written.

    Example:
        >>> copying = extend.Columns()  # For "1 2 3 = 1 2 3"
        >>> reversing = extend.Columns(operands_descend=True)  # For "1 2 3 = 3 2 1"
    """

    operands_descend: bool = False
    """Whether the operands are written in the opposite order to the answer.

    If False, the i-th item of each operand belongs with the answer's i-th item. If True, the i-th
    item from the end of each operand belongs with the answer's i-th item.
    """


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
