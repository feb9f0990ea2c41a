"""The one attention: causal, bidirectional or across from an encoder."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.layers import Dense, Dropout
from arith_jax.models.cache import Memory
from arith_jax.models.kernels import Kernel
from arith_jax.positions.base import Kind, PositionScheme, Site
from arith_jax.shapes import ModelShape

# Finite, so that a padding query, which sees no key, gives no NaN.
_MASKED = -1e30


class Tokens(NamedTuple):
    """Who asks, or who is looked at."""

    slots_L: jax.Array
    positions_LxB: jax.Array
    real_LxB: jax.Array

    def last(self, count: int) -> "Tokens":
        return Tokens(*(x[-count:] for x in self))


class Attention(nn.Module):
    shape: ModelShape
    kernel: Kernel
    kind: Kind
    layer: int
    output_std: float

    def setup(self) -> None:
        self.query, self.key, self.value = (Dense(self.shape.width) for _ in range(3))
        self.output = Dense(self.shape.width, self.output_std)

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
    ) -> jax.Array:
        queries = self._rotated(self._heads(self.query(x_DxQxB)), asking.positions_LxB, scheme)
        watched = self.is_mutable_collection("intermediates")
        count = len(asking.slots_L)
        if count <= self.kernel.most_queries or dropout.rate or watched:
            weights = self._weights(queries, asking, memory.keys, known, scheme)
            self.sow("intermediates", "weights", weights)
            site = "weights" if self.kind == "decoder" else f"{self.kind}_weights"
            mixed = self.kernel.mix(dropout(f"{site}_{self.layer}", weights), memory.values)
            return self.output(mixed.reshape(x_DxQxB.shape))

        # A few queries at a time keep memory linear in the length.
        unbound, variables = scheme.unbind()

        def attend(index: jax.Array) -> jax.Array:
            chunk = Tokens(*(x[index] for x in asking))
            bound = unbound.bind(variables)
            weights = self._weights(queries[:, :, index], chunk, memory.keys, known, bound)
            return self.kernel.mix(weights, memory.values)

        size = self.kernel.query_chunk
        indices = jnp.minimum(jnp.arange(count + -count % size), count - 1).reshape(-1, size)
        mixed = jnp.moveaxis(jax.lax.map(attend, indices), 0, 2)
        return self.output(mixed.reshape(self.shape.width, indices.size, -1)[:, :count])

    @nn.nowrap
    def _weights(
        self,
        queries_HxExQxB: jax.Array,
        asking: Tokens,
        keys: jax.Array,
        known: Tokens,
        scheme: PositionScheme,
    ) -> jax.Array:
        """HxQxKxB."""
        distances_QxK = asking.slots_L[:, None] - known.slots_L
        scores = self.kernel.compare(queries_HxExQxB, keys).astype(jnp.float32)
        scores /= math.sqrt(self.shape.head_width)
        if self._sees_positions(scheme):
            ids = asking.positions_LxB, known.positions_LxB
            site = Site(self.kind, self.layer, *ids, distances_QxK)
            bias = scheme.score(site, queries_HxExQxB, self.kernel.load(keys))
            if bias is not None:
                # Without the barrier, XLA looks the bias up again for every example.
                scores = (scores + jax.lax.optimization_barrier(bias)) / scheme.score_divisor
        visible = known.real_LxB
        if self.kind == "decoder":
            visible = (distances_QxK >= 0)[..., None] & visible
        return self.kernel.softmax(jnp.where(visible, scores, _MASKED)).astype(self.shape.dtype)

    @nn.nowrap
    def _sees_positions(self, scheme: PositionScheme) -> bool:
        return self.kind != "cross" or scheme.shares_ids

    @nn.nowrap
    def _rotated(self, x: jax.Array, positions_LxB: jax.Array, scheme: PositionScheme) -> jax.Array:
        return scheme.rotate(x, positions_LxB) if self._sees_positions(scheme) else x

    @nn.nowrap
    def _heads(self, x_DxLxB: jax.Array) -> jax.Array:
        return x_DxLxB.reshape(self.shape.heads, -1, *x_DxLxB.shape[1:])
