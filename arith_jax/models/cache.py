"""The key-value cache: what a decoder keeps of the tokens that it has read."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct

from arith_jax.models.tokens import KEY_AXIS, Tokens
from arith_jax.nn.shapes import ModelShape


class KeyValues(NamedTuple):
    """One attention's keys and values."""

    keys_HxExKxB: jax.Array
    values_HxExKxB: jax.Array


class Segment(NamedTuple):
    """Some tokens, and each layer's keys and values for them.

    Its batch may be a divisor of its reader's. Example i then reads example i mod that batch.
    """

    layers: tuple[KeyValues, ...]
    tokens: Tokens


class Cache(struct.PyTreeNode):
    """Keys and values in a fixed number of slots, for each application of a block.

    Shorter prompts are padded on the left, so a whole batch fills the same slot at each step.
    """

    layers: tuple[KeyValues, ...]
    positions_KxB: jax.Array
    attention_mask_KxB: jax.Array
    """False for padding, and for slots that are still empty."""
    length: jax.Array
    """How many tokens have been read."""
    out_of_positions_B: jax.Array
    """Whether a token has come with an id beyond the scheme's capacity."""
    encoded: Segment | None = None
    """The prompt after the encoder, as cross-attention reads it."""
    ring: bool = struct.field(pytree_node=False, default=False)
    """If so, it takes one token at a time, each in the slot of the oldest."""
    prefix: int = struct.field(pytree_node=False, default=0)
    """The tokens in this many first slots all see one another."""
    earlier: tuple[Segment, ...] = ()
    """The tokens before those in the slots. Attention reads them where they are."""
    first: jax.Array | int = 0
    """The index in the text of the first slot's token."""

    @classmethod
    def empty(cls, shape: ModelShape, slots: int, batch: int) -> Self:
        zeros = jnp.zeros((shape.heads, shape.head_width, slots, batch), shape.dtype)
        return cls(
            layers=(KeyValues(zeros, zeros),) * shape.depth,
            positions_KxB=jnp.zeros((slots, batch), jnp.int32),
            attention_mask_KxB=jnp.zeros((slots, batch), bool),
            length=jnp.int32(0),
            out_of_positions_B=jnp.zeros(batch, bool),
        )

    def tokens_with(self, new: Tokens) -> Tokens:
        """The token in each slot, once these have been added."""
        slots = jnp.arange(len(self.positions_KxB))
        return Tokens(
            self.length - (self.length - slots) % len(slots) if self.ring else self.first + slots,
            write(self.positions_KxB, new.positions_LxB, self.next_slot, axis=0),
            write(self.attention_mask_KxB, new.attention_mask_LxB, self.next_slot, axis=0),
        )

    @property
    def next_slot(self) -> jax.Array:
        return (self.length - self.first) % len(self.positions_KxB)

    def continued(self, shape: ModelShape, slots: int, batch: int) -> Self:
        """Returns a cache with new, empty slots, in which the present ones are an earlier segment.

        With a larger batch, several examples share each present one, and nothing is copied.
        """
        indices = self.first + jnp.arange(len(self.positions_KxB))
        tokens = Tokens(indices, self.positions_KxB, self.attention_mask_KxB)
        return self.empty(shape, slots, batch).replace(
            earlier=(*self.earlier, Segment(self.layers, tokens)) if len(indices) else self.earlier,
            first=self.length,
            length=self.length,
            out_of_positions_B=tiled(self.out_of_positions_B, batch),
            encoded=self.encoded,
            prefix=self.prefix,
        )

    def as_ring(self, slots: int) -> Self:
        """Keeps the last slots of a full cache, whose size they must divide."""

        def last(x: jax.Array, axis: int = KEY_AXIS) -> jax.Array:
            return jax.lax.slice_in_dim(x, x.shape[axis] - slots, None, axis=axis)

        return self.replace(
            layers=jax.tree.map(last, self.layers),
            positions_KxB=last(self.positions_KxB, 0),
            attention_mask_KxB=last(self.attention_mask_KxB, 0),
            ring=True,
        )

    def repeat(self, times: int) -> Self:
        """A decoder's cache for a batch in which each example stands this many times in a row."""
        return jax.tree.map(lambda x: jnp.repeat(x, times, axis=-1) if jnp.ndim(x) else x, self)

    def rewind(self, length: jax.Array) -> Self:
        """Forgets all but the first tokens. Causal masking hides the stale slots."""
        return self.replace(
            length=length, out_of_positions_B=jnp.zeros_like(self.out_of_positions_B)
        )


def tiled(x: jax.Array, batch: int) -> jax.Array:
    """Repeats the last axis until it holds the batch."""
    return jnp.tile(x, batch // x.shape[-1])


def join(parts: Sequence[jax.Array], axis: int) -> jax.Array:
    """Concatenates the segments' arrays for the last one's batch."""
    return jnp.concatenate([tiled(x, parts[-1].shape[-1]) for x in parts], axis)


def join_tokens(parts: Sequence[Tokens]) -> Tokens:
    indices, *batched = zip(*parts, strict=True)
    return Tokens(jnp.concatenate(indices), *(join(x, 0) for x in batched))


def write(slots: jax.Array, new: jax.Array, start: jax.Array | int, axis: int) -> jax.Array:
    if new.shape == slots.shape:
        return new
    return jax.lax.dynamic_update_slice_in_dim(slots, new, start, axis)
