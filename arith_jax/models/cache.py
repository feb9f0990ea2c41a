"""The explicit key-value cache."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct

from arith_jax.models.kernels import KEY_AXIS, Kernel
from arith_jax.nn.shapes import ModelShape


class Memory(NamedTuple):
    """One layer's keys and values, in the kernel's layout."""

    keys: jax.Array
    values: jax.Array

    @classmethod
    def empty(cls, shape: ModelShape, kernel: Kernel, slots: int, batch: int) -> Self:
        zeros = kernel.store(jnp.zeros((shape.heads, shape.head_width, slots, batch), shape.dtype))
        return cls(zeros, zeros)


class Source(NamedTuple):
    """An encoded prompt, as each layer's cross-attention reads it."""

    layers: tuple[Memory, ...]
    positions_PxB: jax.Array
    real_PxB: jax.Array


class Cache(struct.PyTreeNode):
    """Slots fill in step across the batch; shorter prompts are padded on the left."""

    layers: tuple[Memory, ...]
    positions_KxB: jax.Array
    real_KxB: jax.Array
    """False for padding."""
    length: jax.Array
    out_of_positions_B: jax.Array
    """Whether a token has come with an id beyond the scheme's capacity."""
    source: Source | None = None
    ring: bool = struct.field(pytree_node=False, default=False)
    """If so, it takes one token at a time, each in the slot of the oldest."""
    prefix: int = struct.field(pytree_node=False, default=0)
    """The tokens in this many first slots all see one another."""

    @classmethod
    def empty(cls, shape: ModelShape, kernel: Kernel, slots: int, batch: int) -> Self:
        return cls(
            layers=(Memory.empty(shape, kernel, slots, batch),) * shape.layers,
            positions_KxB=jnp.zeros((slots, batch), jnp.int32),
            real_KxB=jnp.zeros((slots, batch), bool),
            length=jnp.int32(0),
            out_of_positions_B=jnp.zeros(batch, bool),
        )

    def places(self) -> jax.Array:
        """The place in the text of each slot's token, once the next has been read."""
        slots = jnp.arange(len(self.real_KxB))
        return self.length - (self.length - slots) % len(slots) if self.ring else slots

    def as_ring(self, slots: int) -> Self:
        """Keeps the last slots of a full cache, whose size they must divide."""

        def last(x: jax.Array, axis: int = KEY_AXIS) -> jax.Array:
            return jax.lax.slice_in_dim(x, x.shape[axis] - slots, None, axis=axis)

        return self.replace(
            layers=jax.tree.map(last, self.layers),
            positions_KxB=last(self.positions_KxB, 0),
            real_KxB=last(self.real_KxB, 0),
            ring=True,
        )

    def rewind(self, length: jax.Array) -> Self:
        """Forgets all but the first tokens. Causal masking hides the stale slots."""
        return self.replace(length=length, out_of_positions_B=jnp.zeros_like(self.real_KxB[0]))


def write(slots: jax.Array, new: jax.Array, start: jax.Array | int, axis: int) -> jax.Array:
    if new.shape == slots.shape:
        return new
    return jax.lax.dynamic_update_slice_in_dim(slots, new, start, axis)
