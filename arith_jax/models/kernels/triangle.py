"""Attention for training on long texts on a CPU."""

import itertools

import jax
import jax.numpy as jnp

from arith_jax.models.attention import MASKED
from arith_jax.models.kernels.base import Kernel, Operands
from arith_jax.models.tokens import KEY_AXIS
from arith_jax.runtime import tuning
from arith_jax.runtime.backend import cpu_barrier

_VECTOR = 8


class Triangle(Kernel):
    """Computes attention with matrix products, for a band of consecutive queries at a time.

    Under a causal mask, each band reads only the keys up to its last query, which skips most of the
    masked half of the scores. Without a causal mask, or if dropout or a hook acts on the attention
    weights, it takes all the queries at once.
    """

    def attend(self, operands: Operands) -> jax.Array:
        count, mask = operands.query_count, operands.mask
        if not mask.causal or operands.on_weights is not None:
            return _with_queries_last(operands)
        # Each band copies its keys and values, which a wide head repays only over more queries.
        widest = max(tuning.QUERIES_IN_A_BAND, 2 * operands.values.shape[1])
        bands = min(-(-count // widest), tuning.MAX_BANDS)
        size = -(-count // (bands * _VECTOR)) * _VECTOR
        parts = []
        for start, stop in itertools.pairwise([*range(0, count, size), count]):
            # Each later query has a slot of its own, which this band cannot see.
            seen = slice(max(operands.key_count - (count - stop), mask.prefix))
            band = operands._replace(
                queries=operands.queries.pick(slice(start, stop)),
                keys=operands.keys.pick(seen),
                values=operands.values[:, :, seen],
            )
            parts.append(_with_queries_last(band))
        return jnp.concatenate(parts, KEY_AXIS)


def _with_queries_last(operands: Operands) -> jax.Array:
    """Attends with scores of shape BxHxKxQ, so that softmax runs in vector registers."""
    queries, keys, dtype = operands.queries, operands.keys, operands.values.dtype
    queries_BxHxExQ, keys_BxHxExK, values_BxHxExK = (
        jnp.moveaxis(x, -1, 0)
        for x in (queries.vectors_HxExLxB, keys.vectors_HxExLxB, operands.values)
    )
    scores = (keys_BxHxExK.mT @ queries_BxHxExQ).astype(jnp.float32) * operands.scale
    if operands.bias is not None:
        scores += _turned(operands.bias(queries, keys))
    visible = _turned(operands.mask(queries.tokens, keys.tokens))
    scores = cpu_barrier(jnp.where(visible, scores, MASKED))
    if operands.weigh is not None:
        weights_HxQxKxB = operands.weights(scores.transpose(1, 3, 2, 0))
        return jnp.moveaxis(values_BxHxExK @ _turned(weights_HxQxKxB), 0, -1)
    powers = jnp.exp(scores - jax.lax.stop_gradient(scores.max(KEY_AXIS, keepdims=True)))
    totals = powers.sum(KEY_AXIS, keepdims=True)
    if operands.on_weights is None:
        mixed = values_BxHxExK @ powers.astype(dtype) / totals
    else:
        weights_HxQxKxB = (powers / totals).astype(dtype).transpose(1, 3, 2, 0)
        mixed = values_BxHxExK @ _turned(operands.on_weights(weights_HxQxKxB))
    return jnp.moveaxis(mixed.astype(dtype), 0, -1)


def _turned(x: jax.Array) -> jax.Array:
    """Transposes an array that broadcasts to HxQxKxB into one that broadcasts to BxHxKxQ."""
    return cpu_barrier(jnp.expand_dims(x, range(4 - x.ndim)).transpose(3, 0, 2, 1))
