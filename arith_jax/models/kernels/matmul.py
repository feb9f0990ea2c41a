"""Attention on an accelerator: batched matrix products, or sums that XLA fuses on a GPU."""

import jax
import jax.numpy as jnp

from arith_jax.models.kernels.base import Kernel, Operands
from arith_jax.models.kernels.pieces import in_chunks
from arith_jax.runtime import tuning


class Matmul(Kernel):
    """Computes attention with batched matrix products, a chunk of queries at a time.

    It takes all the queries at once if dropout or a hook acts on the attention weights.
    """

    def attend(self, operands: Operands) -> jax.Array:
        if operands.on_weights is not None:
            return _at_once(operands)
        return in_chunks(_at_once, operands, tuning.MAX_QUERIES)


def _at_once(operands: Operands) -> jax.Array:
    keys, values = (
        jnp.einsum("hekb->bhke", x) for x in (operands.keys.vectors_HxExLxB, operands.values)
    )
    products = jnp.einsum("heqb,bhke->hqkb", operands.queries.vectors_HxExLxB, keys)
    return jnp.einsum("hqkb,bhke->heqb", operands.weights(operands.scores(products)), values)


class Fused(Matmul):
    """Computes small attentions with elementwise products and sums, which XLA fuses on a GPU.

    An attention is small if it has one query, or at most `MAX_FUSED_KEYS` keys. Larger ones use the
    matrix products of `Matmul`.
    """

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
