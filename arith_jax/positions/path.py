"""PaTH (Yang et al. 2025): each token between a key and its query reflects the query."""

import math

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.chunked import inverse_of_identity_plus
from arith_jax.nn.layers import Dense, convolve, first_taps, unit_length
from arith_jax.positions.base import PositionScheme, Site
from arith_jax.runtime import tuning
from arith_jax.runtime.backend import cpu_barrier

_TAPS, _BLOCK = 3, 32


class Path(PositionScheme):
    """Scores key j for query i as kᵀ H(j+1) … H(i) q, with H = I - β w wᵀ.

    A token's unit vector w comes from a causal convolution, and its β lies between 0 and 2.
    """

    causal = True

    @nn.compact
    def features(self, site: Site, x_DxLxB: jax.Array) -> tuple[jax.Array, jax.Array]:
        name, shape, x = f"{site.kind}_{site.layer}", self.shape, x_DxLxB.astype(jnp.float32)
        raw = Dense(shape.heads * shape.head_width, use_bias=False, name=f"{name}_w")(x)
        beta_HxLxB = 2 * jax.nn.sigmoid(Dense(shape.heads, name=f"{name}_beta")(x))
        return raw.reshape(shape.heads, -1, *x.shape[1:]), beta_HxLxB

    @nn.compact
    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        """Returns what the reflections add to the plain score kᵀq."""
        raw, beta = site.key_features
        size = _TAPS, *raw.shape[:2], 1, 1
        taps = self.param(f"{site.kind}_{site.layer}_taps", first_taps, size)
        # With the tokens and the batch as one axis, a small batch still fills vector registers.
        w = cpu_barrier(convolve(taps, raw)[0].reshape(*raw.shape[:2], -1))
        w = cpu_barrier(unit_length(cpu_barrier(jax.nn.silu(w)), axis=1)).reshape(raw.shape)
        q, k = (x.astype(jnp.float32) for x in (queries_HxExQxB, keys_HxExKxB))
        added = _one_query if q.shape[2] == 1 else _many_queries
        return added(q, k, w, beta, site.visible_QxKxB) / math.sqrt(self.shape.head_width)


def _one_query(
    q: jax.Array, k: jax.Array, w: jax.Array, beta: jax.Array, visible_1xKxB: jax.Array
) -> jax.Array:
    """Reflects the query by one token after another, from its own back to the first."""

    def back(turned_HxExB: jax.Array, token: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        key, w, beta = token
        added_HxB = (key * (turned_HxExB - q[:, :, 0])).sum(axis=1)
        return turned_HxExB - (beta * (w * turned_HxExB).sum(axis=1))[:, None] * w, added_HxB

    tokens = tuple(jnp.moveaxis(x, -2, 0) for x in (k, w, beta * visible_1xKxB))
    return jax.lax.scan(back, q[:, :, 0], tokens, reverse=True)[1].swapaxes(0, 1)[:, None]


def _many_queries(
    q: jax.Array, k: jax.Array, w: jax.Array, beta: jax.Array, visible_QxKxB: jax.Array
) -> jax.Array:
    """Reflects all queries by a block of tokens at a time, with the paper's triangular system."""
    count, extra = k.shape[2], -k.shape[2] % _BLOCK

    def in_blocks(x_KxHxFxB: jax.Array) -> jax.Array:
        padded = jnp.pad(x_KxHxFxB, ((0, extra), (0, 0), (0, 0), (0, 0)))
        return padded.reshape(-1, _BLOCK, *padded.shape[1:]).transpose(0, 4, 2, 1, 3)

    arrays = k, w, beta[:, None], visible_QxKxB[None]
    keys, ws, betas, visible = cpu_barrier([in_blocks(jnp.moveaxis(x, 2, 0)) for x in arrays])
    moves = ws * betas
    # How much of its move each token makes, for each unit of a query along each w.
    amounts = inverse_of_identity_plus(jnp.tril(moves @ ws.mT, -1))
    to_keys, to_query = amounts @ jnp.tril(moves @ keys.mT, -1), amounts @ moves
    q_BxHxQxE = q.transpose(3, 0, 2, 1)

    def back(moved: jax.Array, block: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        keys, ws, visible, to_keys, to_query = block
        along = (q_BxHxQxE + moved) @ ws.mT * visible.mT
        return moved - along @ to_query, moved @ keys.mT - along @ to_keys

    blocks = keys, ws, visible, to_keys, to_query
    unroll = len(keys) <= tuning.MAX_UNROLLED_CHUNKS
    added = jax.lax.scan(back, jnp.zeros_like(q_BxHxQxE), blocks, reverse=True, unroll=unroll)[1]
    added_HxQxKxB = added.transpose(2, 3, 0, 4, 1).reshape(len(q), q.shape[2], count + extra, -1)
    return added_HxQxKxB[:, :, :count]
