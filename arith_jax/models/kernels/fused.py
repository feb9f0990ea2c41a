"""Attention on a GPU, in forms that XLA fuses into few kernels."""

import jax
import jax.numpy as jnp

from arith_jax.models.kernels.base import Operands
from arith_jax.models.kernels.matmul import Matmul
from arith_jax.runtime import tuning


class Fused(Matmul):
    """Multiplies and sums for one query or a few keys, and otherwise uses matrix products."""

    def attend(self, operands: Operands) -> jax.Array:
        if operands.query_count > 1 and operands.key_count > tuning.MAX_FUSED_KEYS:
            return super().attend(operands)
        # As matrix products, these would be thousands of tiny ones, on transposed copies.
        queries, keys, values = (
            x.astype(jnp.float32)
            for x in (
                operands.queries.vectors_HxExLxB,
                operands.keys.vectors_HxExLxB,
                operands.values,
            )
        )
        products_HxQxKxB = (queries[:, :, :, None] * keys[:, :, None]).sum(1)
        weights_HxQxKxB = operands.weights(operands.scores(products_HxQxKxB))
        mixed = (weights_HxQxKxB[:, None] * values[:, :, None]).sum(3)
        return mixed.astype(operands.values.dtype)
