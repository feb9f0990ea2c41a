"""The one attention."""

import math
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.layers import Dense, Dropout
from arith_jax.models.cache import Memory, write
from arith_jax.models.kernels import KEY_AXIS, Kernel
from arith_jax.positions.base import PositionScheme
from arith_jax.shapes import ModelShape

# Finite, so that a padding query, which sees no key, gives no NaN.
_MASKED = -1e30


class View(NamedTuple):
    """Where L new tokens go among K cached ones, and what the last Q of them may see."""

    start: jax.Array
    positions_LxB: jax.Array
    positions_KxB: jax.Array
    visible_QxKxB: jax.Array

    @property
    def queries(self) -> int:
        return self.visible_QxKxB.shape[0]

    def only_last(self, queries: int) -> "View":
        return self._replace(visible_QxKxB=self.visible_QxKxB[-queries:])


class Attention(nn.Module):
    shape: ModelShape
    kernel: Kernel
    layer: int
    output_std: float

    @nn.compact
    def __call__(
        self,
        x_DxLxB: jax.Array,
        memory: Memory,
        view: View,
        scheme: PositionScheme,
        dropout: Dropout,
    ) -> tuple[jax.Array, Memory]:
        """Adds all L tokens to the memory, and gives the output (DxQxB) of the last Q."""
        shape, kernel = self.shape, self.kernel
        chex.assert_shape(x_DxLxB, (shape.width, *view.positions_LxB.shape))
        positions_QxB = view.positions_LxB[-view.queries :]

        def project(name: str, x: jax.Array) -> jax.Array:
            return Dense(shape.width, name=name)(x).reshape(shape.heads, -1, *x.shape[1:])

        def remember(slots: jax.Array, x_HxExLxB: jax.Array) -> jax.Array:
            return write(slots, kernel.store(x_HxExLxB), view.start, KEY_AXIS)

        queries = scheme.rotate(project("query", x_DxLxB[:, -view.queries :]), positions_QxB)
        keys = remember(memory.keys, scheme.rotate(project("key", x_DxLxB), view.positions_LxB))
        values = remember(memory.values, project("value", x_DxLxB))

        scores = kernel.compare(queries, keys).astype(jnp.float32) / math.sqrt(shape.head_width)
        bias = scheme.score(
            self.layer, queries, kernel.load(keys), positions_QxB, view.positions_KxB
        )
        if bias is not None:
            scores += bias
        weights = jax.nn.softmax(jnp.where(view.visible_QxKxB, scores, _MASKED), axis=2)
        weights_HxQxKxB = dropout(f"weights_{self.layer}", weights.astype(shape.dtype))

        mixed_DxQxB = kernel.mix(weights_HxQxKxB, values).reshape(shape.width, view.queries, -1)
        output = Dense(shape.width, self.output_std, name="output")(mixed_DxQxB)
        return output, Memory(keys, values)
