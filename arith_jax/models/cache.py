"""The explicit key-value cache."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct

from arith_jax.models.kernels import Kernel
from arith_jax.shapes import ModelShape


class Memory(NamedTuple):
    """One layer's keys and values, in the kernel's layout."""

    keys: jax.Array
    values: jax.Array


class Cache(struct.PyTreeNode):
    """Slots fill in step across the batch; shorter prompts are padded on the left."""

    layers: tuple[Memory, ...]
    positions_KxB: jax.Array
    real_KxB: jax.Array
    """False for padding."""
    length: jax.Array

    @classmethod
    def empty(cls, shape: ModelShape, kernel: Kernel, slots: int, batch: int) -> Self:
        zeros = kernel.store(jnp.zeros((shape.heads, shape.head_width, slots, batch), shape.dtype))
        return cls(
            layers=(Memory(zeros, zeros),) * shape.layers,
            positions_KxB=jnp.zeros((slots, batch), jnp.int32),
            real_KxB=jnp.zeros((slots, batch), bool),
            length=jnp.int32(0),
        )

    def rewind(self, length: jax.Array) -> Self:
        """Forgets all but the first tokens. Causal masking hides the stale slots."""
        return self.replace(length=length)


def write(slots: jax.Array, new: jax.Array, start: jax.Array, axis: int) -> jax.Array:
    if new.shape == slots.shape:
        return new
    return jax.lax.dynamic_update_slice_in_dim(slots, new, start, axis)
