"""A learned vector for each position, added to the token's embedding (GPT-2)."""

import jax

from arith_jax.layers import Embedding
from arith_jax.positions.base import PositionScheme


class Absolute(PositionScheme):
    def setup(self) -> None:
        self.embedding = Embedding(self.shape.context, self.shape.width, self.shape.dtype)

    def embed(self, x_DxLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        return x_DxLxB + self.embedding(positions_LxB)
