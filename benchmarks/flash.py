"""cuDNN's flash attention. It stays out of the package until a card has shown it right.

`benchmarks.accelerator` compares it with `attend` on a GPU.
"""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp

from arith_jax.models.kernels.base import Operands
from arith_jax.models.kernels.matmul import Fused
from arith_jax.models.tokens import KEY_AXIS

_WIDEST_HEAD = 128
MIN_QUERIES, MAX_QUERIES = 32, 1_024
"""Flash attention gains nothing on fewer, and for more its mask would take too much memory."""


@dataclasses.dataclass(frozen=True)
class Flash(Fused):
    """Calls cuDNN where it takes the operands. It needs an NVIDIA card from Ampere on."""

    implementation: Literal["cudnn", "xla"] = "cudnn"
    """Tests use XLA's, which takes the same arguments."""

    def attend(self, operands: Operands) -> jax.Array:
        return self._flash(operands) if self._takes(operands) else super().attend(operands)

    def _takes(self, operands: Operands) -> bool:
        width, dtype = operands.values.shape[1], operands.values.dtype
        return (
            (dtype == jnp.bfloat16 or self.implementation == "xla")
            and width % 8 == 0
            and width <= _WIDEST_HEAD
            and operands.bias is None
            and operands.on_weights is None
            and operands.weigh is None
            and MIN_QUERIES <= operands.query_count <= MAX_QUERIES
        )

    def _flash(self, operands: Operands) -> jax.Array:
        queries, keys, values = operands.queries, operands.keys, operands.values
        counts, (heads, *_, batch) = (operands.query_count, operands.key_count), values.shape
        # Under `vmap`, JAX reshapes the mask as if it had an entry for each head, so it must.
        visible = jnp.broadcast_to(
            operands.mask(queries.tokens, keys.tokens), (heads, *counts, batch)
        )
        # With a mask, cuDNN's gradient needs even lengths.
        mask = jnp.pad(
            jnp.moveaxis(visible, -1, 0), ((0, 0), (0, 0), *((0, n % 2) for n in counts))
        )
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
