"""Attention on a GPU, in forms that XLA or cuDNN turn into one kernel."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp

from arith_jax.models.kernels.base import Operands
from arith_jax.models.kernels.matmul import Matmul
from arith_jax.models.tokens import KEY_AXIS
from arith_jax.runtime import tuning

_WIDEST_HEAD = 128


@dataclasses.dataclass(frozen=True)
class Fused(Matmul):
    """Multiply-and-sum for one query, flash attention where cuDNN has it, or matrix products."""

    implementation: Literal["cudnn", "xla"] | None = "cudnn"
    """None on a GPU older than Ampere. Tests use XLA's, which takes the same arguments."""

    def attend(self, operands: Operands) -> jax.Array:
        if operands.query_count == 1:
            return _one_query(operands)
        return self._flash(operands) if self._suits_flash(operands) else super().attend(operands)

    def _suits_flash(self, operands: Operands) -> bool:
        width, dtype = operands.values.shape[1], operands.values.dtype
        return (
            self.implementation is not None
            and (dtype == jnp.bfloat16 or self.implementation == "xla")
            and width % 8 == 0
            and width <= _WIDEST_HEAD
            and operands.bias is None
            and operands.on_weights is None
            and tuning.FEWEST_FLASH_QUERIES <= operands.query_count <= tuning.MOST_FLASH_QUERIES
        )

    def _flash(self, operands: Operands) -> jax.Array:
        queries, keys, values = operands.queries, operands.keys, operands.values
        counts = operands.query_count, operands.key_count
        visible = operands.mask(queries.tokens, keys.tokens)
        visible_BxQxK = jnp.moveaxis(jnp.broadcast_to(visible, (*counts, values.shape[-1])), -1, 0)
        # With a mask, cuDNN's gradient needs even lengths.
        mask = jnp.pad(visible_BxQxK, ((0, 0), *((0, n % 2) for n in counts)))[:, None]
        q, k, v = (
            jnp.pad(
                jnp.einsum("helb->blhe", x), ((0, 0), (0, x.shape[KEY_AXIS] % 2), (0, 0), (0, 0))
            )
            for x in (queries.vectors_HxExLxB, keys.vectors_HxExLxB, values)
        )
        mask |= ~mask.any(axis=-1, keepdims=True)  # A padding query sees no key, which gives NaN.
        mixed = jax.nn.dot_product_attention(
            q, k, v, mask=mask, scale=operands.scale, implementation=self.implementation
        )
        return jnp.einsum("bqhe->heqb", mixed[:, : counts[0]])


def _one_query(operands: Operands) -> jax.Array:
    """As matrix products, these would be thousands of tiny ones, on a transposed cache."""
    queries, keys = (
        x.vectors_HxExLxB.astype(jnp.float32) for x in (operands.queries, operands.keys)
    )
    weights_Hx1xKxB = operands.weights(operands.scores((queries * keys).sum(1, keepdims=True)))
    return (weights_Hx1xKxB * operands.values).sum(KEY_AXIS, keepdims=True)
