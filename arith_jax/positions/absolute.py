"""GPT-2's learned vector for each position, and the table that other learned schemes share."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.layers import Embedding
from arith_jax.positions.base import Locator, PositionScheme
from arith_jax.positions.layout import Layout


class LearnedTable(PositionScheme):
    """The table has `capacity()` vectors, and serves both encoder and decoder."""

    def setup(self) -> None:
        shape, entries = self.shape, self.capacity()
        assert entries is not None
        self.embedding = Embedding(entries, shape.width, shape.dtype, shape.style.embedding_std)

    def embed(self, x_DxLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        return x_DxLxB + self.embedding(positions_LxB)


@dataclasses.dataclass(frozen=True)
class _RandomStart(Locator):
    layout: Layout
    capacity: int

    def begin(self, prompt_P: jax.Array, key: jax.Array | None) -> jax.Array:
        if key is None:
            return jnp.int32(0)
        tokens = jnp.array(self.layout.extents.tokens)
        length = jnp.clip(self.layout.operand_lengths(prompt_P).max(), 1, len(tokens))
        return jax.random.randint(key, (), 0, self.capacity - tokens[length - 1] + 1)


class Absolute(LearnedTable):
    """Adds a learned vector for each position of the longest text that the format allows."""

    random_start: ClassVar[bool] = False
    """If so, a training example starts anywhere that leaves it room, so every vector is trained."""
    configurable: ClassVar = ("random_start",)

    @nn.nowrap
    def refusal(self) -> str | None:
        if self.random_start and self.layout.extents.tokens[0] == self.capacity():
            return "every text fills the table, which leaves no room for options.random_start"
        return None

    @nn.nowrap
    def locator(self) -> Locator:
        return _RandomStart(self.layout, self.capacity()) if self.random_start else Locator()

    @nn.nowrap
    def capacity(self) -> int:
        return self.shape.style.context or int(self.layout.extents.tokens[-1])
