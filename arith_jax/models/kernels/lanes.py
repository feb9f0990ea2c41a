"""Attention on a CPU, where tiny matrix products are slow.

Each example takes one lane of the vector registers, and the dot products are computed by
elementwise multiplication and addition across the batch. Optimisation barriers keep each product a
loop of its own. If XLA fused a product with the operations around it, it would compute their values
afresh for every term of the sum.
"""

import jax
import jax.numpy as jnp

from arith_jax.models.kernels.base import Kernel, Operands
from arith_jax.models.kernels.pieces import by_example, in_stages
from arith_jax.models.tokens import KEY_AXIS
from arith_jax.runtime import tuning
from arith_jax.runtime.backend import cpu_barrier
from arith_jax.runtime.tuning import SUM_BLOCK


class Lanes(Kernel):
    """Computes attention with elementwise products that are vectorised across the batch.

    For more than `MAX_QUERIES_IN_LANES` queries, it uses matrix products on one example at a time
    instead, unless dropout or a hook acts on the attention weights.
    """

    def attend(self, operands: Operands) -> jax.Array:
        keys = operands.keys._replace(vectors_HxExLxB=cpu_barrier(operands.keys.vectors_HxExLxB))
        operands = operands._replace(keys=keys, values=cpu_barrier(operands.values))
        if operands.on_weights is None:
            if operands.query_count > tuning.MAX_QUERIES_IN_LANES:
                return by_example(_one_example, operands, tuning.QUERIES_OF_ONE_EXAMPLE)
            if operands.query_count == 1 and operands.mask.causal:
                return in_stages(_across_the_batch, operands)
        return _across_the_batch(operands)


def _across_the_batch(operands: Operands) -> jax.Array:
    queries, keys = cpu_barrier(operands.queries.vectors_HxExLxB), operands.keys.vectors_HxExLxB
    scores, values = (
        operands.scores(_dot(queries[:, :, :, None], keys[:, :, None], 1)),
        operands.values,
    )

    def mix(weights_HxQxKxB: jax.Array) -> jax.Array:
        block = SUM_BLOCK // 2 if values.shape[1] >= tuning.WIDE_HEAD else SUM_BLOCK
        return _dot(cpu_barrier(weights_HxQxKxB)[:, None], values[:, :, None], 3, block)

    if operands.key_count <= 2 * SUM_BLOCK or operands.on_weights or operands.weigh:
        return mix(operands.weights(scores))
    # Long sequences come in narrow batches, over which alone XLA would not vectorise exp.
    scores = cpu_barrier(scores)
    shifted = cpu_barrier(scores - jax.lax.stop_gradient(scores.max(KEY_AXIS, keepdims=True)))
    powers = cpu_barrier(jnp.exp(cpu_barrier(shifted.ravel()))).reshape(scores.shape)
    return (mix(powers.astype(values.dtype)) / powers.sum(KEY_AXIS)[:, None]).astype(values.dtype)


def _one_example(operands: Operands) -> jax.Array:
    queries, keys = (x.vectors_HxExLxB[..., 0] for x in (operands.queries, operands.keys))
    values = operands.values[..., 0]
    scores = cpu_barrier(operands.scores((queries.swapaxes(1, 2) @ keys)[..., None])[..., 0])
    if operands.weigh is not None:
        return (values @ operands.weights(scores[..., None])[..., 0].swapaxes(1, 2))[..., None]
    # Blocks of keys stand in for the batch, so that maxima and sums run in vector registers.
    blocks = *scores.shape[:2], -1, 1 if operands.key_count % SUM_BLOCK else SUM_BLOCK
    top = cpu_barrier(cpu_barrier(scores.reshape(blocks).max(KEY_AXIS)).max(KEY_AXIS))
    powers = cpu_barrier(jnp.exp(scores - jax.lax.stop_gradient(top)[..., None]))
    totals = cpu_barrier(powers.reshape(blocks).sum(KEY_AXIS)).sum(KEY_AXIS)
    mixed_HxExQ = (powers.astype(values.dtype) @ values.swapaxes(1, 2)).swapaxes(1, 2)
    return (mixed_HxExQ / totals[:, None]).astype(values.dtype)[..., None]


def _dot(a: jax.Array, b: jax.Array, axis: int, block: int = SUM_BLOCK) -> jax.Array:
    """Returns `(a * b).sum(axis)`, in short blocks that XLA vectorises, as a loop of its own."""
    if a.shape[axis] <= 2 * block or a.shape[axis] % block:
        return cpu_barrier((a * b).sum(axis))
    a, b = (x.reshape(*x.shape[:axis], -1, block, *x.shape[axis + 1 :]) for x in (a, b))
    return cpu_barrier(cpu_barrier((a * b).sum(axis + 1)).sum(axis))
