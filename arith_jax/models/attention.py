"""The one attention: causal, bidirectional or across from an encoder."""

from typing import Any

import jax
from flax import linen as nn

from arith_jax.models.cache import Memory
from arith_jax.models.kernels import Kernel
from arith_jax.models.reading import Reading, Tokens
from arith_jax.nn.layers import Dense, Dropout
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import Kind, PositionScheme


class Attention(nn.Module):
    shape: ModelShape
    kernel: Kernel
    kind: Kind
    layer: int
    output_std: float

    def setup(self) -> None:
        inner, biases = self.shape.heads * self.shape.head_width, self.shape.style.biases
        self.query, self.key, self.value = (Dense(inner, use_bias=biases) for _ in range(3))
        self.output = Dense(self.shape.width, self.output_std, biases)

    def memorize(
        self, x_DxLxB: jax.Array, positions_LxB: jax.Array, scheme: PositionScheme
    ) -> Memory:
        """These tokens' keys and values."""
        keys = self._rotated(self._heads(self.key(x_DxLxB)), positions_LxB, scheme)
        return Memory(self.kernel.store(keys), self.kernel.store(self._heads(self.value(x_DxLxB))))

    def __call__(
        self,
        x_DxQxB: jax.Array,
        asking: Tokens,
        memory: Memory,
        known: Tokens,
        scheme: PositionScheme,
        dropout: Dropout,
        prefix: int = 0,
    ) -> jax.Array:
        queries = self._rotated(self._heads(self.query(x_DxQxB)), asking.positions_LxB, scheme)
        watched = self.is_mutable_collection("intermediates")

        def bias_at(*site: Any) -> jax.Array | None:
            if not self._sees_positions(scheme):
                return None
            if self.is_initializing():
                return scheme.score(*site)
            unbound, variables = scheme.unbind()  # Flax lets no bound module into a loop.
            return unbound.bind(variables).score(*site)

        memory = Memory(*map(self.kernel.hold, memory))
        setting = self.shape, self.kernel, self.kind, self.layer, bias_at, scheme.score_divisor
        reading = Reading(*setting, queries, asking, memory, known, prefix)
        if dropout.rate or watched:
            weights = self.kernel.softmax(reading.scores()).astype(self.shape.dtype)
            self.sow("intermediates", "weights", weights)
            site = "weights" if self.kind == "decoder" else f"{self.kind}_weights"
            mixed = self.kernel.mix(dropout(f"{site}_{self.layer}", weights), memory.values)
        elif len(asking.slots_L) > self.kernel.most_queries:
            mixed = reading.in_chunks()
        elif len(asking.slots_L) == 1 and self.kind == "decoder":
            mixed = reading.while_filling()
        else:
            mixed = reading.at_once()
        return self.output(mixed.reshape(-1, *x_DxQxB.shape[1:]))

    @nn.nowrap
    def _sees_positions(self, scheme: PositionScheme) -> bool:
        return self.kind != "cross" or scheme.shares_ids

    @nn.nowrap
    def _rotated(self, x: jax.Array, positions_LxB: jax.Array, scheme: PositionScheme) -> jax.Array:
        return scheme.rotate(x, positions_LxB) if self._sees_positions(scheme) else x

    @nn.nowrap
    def _heads(self, x_DxLxB: jax.Array) -> jax.Array:
        return x_DxLxB.reshape(self.shape.heads, -1, *x_DxLxB.shape[1:])
