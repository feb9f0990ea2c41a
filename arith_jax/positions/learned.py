"""What the schemes that learn a vector for each id share."""

import jax

from arith_jax.nn.layers import Embedding
from arith_jax.positions.base import PositionScheme


class LearnedTable(PositionScheme):
    """The table has `capacity()` vectors, and serves both encoder and decoder."""

    def setup(self) -> None:
        shape, entries = self.shape, self.capacity()
        assert entries is not None
        self.embedding = Embedding(entries, shape.width, shape.dtype, shape.style.embedding_std)

    def embed(self, x_DxLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        return x_DxLxB + self.embedding(positions_LxB)
