"""The key-value cache: what a decoder keeps of the tokens that it has read."""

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


class Encoded(NamedTuple):
    """A prompt that has passed the encoder, as each layer's cross-attention reads it."""

    layers: tuple[KeyValues, ...]
    tokens: Tokens


class Cache(struct.PyTreeNode):
    """Keys and values in a fixed number of slots, for each application of a block.

    Shorter prompts are padded on the left, so a whole batch fills the same slot at each step.
    """

    layers: tuple[KeyValues, ...]
    positions_KxB: jax.Array
    padding_mask_KxB: jax.Array
    """False for padding, and for slots that are still empty."""
    length: jax.Array
    """How many tokens have been read."""
    out_of_positions_B: jax.Array
    """Whether a token has come with an id beyond the scheme's capacity."""
    encoded: Encoded | None = None
    ring: bool = struct.field(pytree_node=False, default=False)
    """If so, it takes one token at a time, each in the slot of the oldest."""
    prefix: int = struct.field(pytree_node=False, default=0)
    """The tokens in this many first slots all see one another."""

    @classmethod
    def empty(cls, shape: ModelShape, slots: int, batch: int) -> Self:
        zeros = jnp.zeros((shape.heads, shape.head_width, slots, batch), shape.dtype)
        return cls(
            layers=(KeyValues(zeros, zeros),) * shape.depth,
            positions_KxB=jnp.zeros((slots, batch), jnp.int32),
            padding_mask_KxB=jnp.zeros((slots, batch), bool),
            length=jnp.int32(0),
            out_of_positions_B=jnp.zeros(batch, bool),
        )

    def tokens_with(self, new: Tokens) -> Tokens:
        """The token in each slot, once these have been added."""
        slots = jnp.arange(len(self.positions_KxB))
        first = self.length % len(slots)
        return Tokens(
            self.length - (self.length - slots) % len(slots) if self.ring else slots,
            write(self.positions_KxB, new.positions_LxB, first, axis=0),
            write(self.padding_mask_KxB, new.padding_mask_LxB, first, axis=0),
        )

    def as_ring(self, slots: int) -> Self:
        """Keeps the last slots of a full cache, whose size they must divide."""

        def last(x: jax.Array, axis: int = KEY_AXIS) -> jax.Array:
            return jax.lax.slice_in_dim(x, x.shape[axis] - slots, None, axis=axis)

        return self.replace(
            layers=jax.tree.map(last, self.layers),
            positions_KxB=last(self.positions_KxB, 0),
            padding_mask_KxB=last(self.padding_mask_KxB, 0),
            ring=True,
        )

    def repeat(self, times: int) -> Self:
        """A decoder's cache for a batch in which each example stands this many times in a row."""
        return jax.tree.map(lambda x: jnp.repeat(x, times, axis=-1) if x.ndim else x, self)

    def rewind(self, length: jax.Array) -> Self:
        """Forgets all but the first tokens. Causal masking hides the stale slots."""
        return self.replace(
            length=length, out_of_positions_B=jnp.zeros_like(self.out_of_positions_B)
        )


def write(slots: jax.Array, new: jax.Array, start: jax.Array | int, axis: int) -> jax.Array:
    if new.shape == slots.shape:
        return new
    return jax.lax.dynamic_update_slice_in_dim(slots, new, start, axis)
