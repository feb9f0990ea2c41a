"""Attention as batched matrix products, which suits long texts."""

import jax
import jax.numpy as jnp

from arith_jax.models.kernels.base import Kernel, Operands
from arith_jax.models.kernels.pieces import in_chunks
from arith_jax.runtime.tuning import MAX_QUERIES


class Matmul(Kernel):
    """The plain products, a chunk of queries at a time."""

    def attend(self, operands: Operands) -> jax.Array:
        if operands.on_weights is not None:
            return _at_once(operands)
        return in_chunks(_at_once, operands, MAX_QUERIES)


def _at_once(operands: Operands) -> jax.Array:
    keys, values = (
        jnp.einsum("hekb->bhke", x) for x in (operands.keys.vectors_HxExLxB, operands.values)
    )
    products = jnp.einsum("heqb,bhke->hqkb", operands.queries.vectors_HxExLxB, keys)
    return jnp.einsum("hqkb,bhke->heqb", operands.weights(operands.scores(products)), values)
