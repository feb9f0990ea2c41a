"""Disentangled attention (He et al. 2021), with distances indexed as in the authors' code."""

import math

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.layers import Dense
from arith_jax.nn.shapes import INIT_STD
from arith_jax.positions.base import PositionScheme, Site
from arith_jax.runtime.backend import cpu_barrier


class Deberta(PositionScheme):
    """Scores content against a table of distances, which each layer projects twice."""

    score_divisor = math.sqrt(3)
    has_tables = True

    @nn.compact
    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        shape, span, name = self.shape, self.shape.max_distance, f"{site.kind}_{site.layer}"
        table = self.param(site.kind, nn.initializers.normal(INIT_STD), (shape.width, 2 * span))
        # No distance is as large as the number of keys, so the rest need no projecting.
        reach = min(span, keys_HxExKxB.shape[2])

        def projections() -> list[jax.Array]:
            near = table[:, span - reach : span + reach].astype(shape.dtype)
            inner = shape.heads * shape.head_width
            layers = (Dense(inner, name=f"{name}_{role}") for role in ("key", "query"))
            return [layer(near).reshape(shape.heads, -1, 2 * reach).mT for layer in layers]

        # From here on, R counts the distances that can occur, from the most negative one.
        ahead, projected = 0 if site.looks_back else reach, self.once(name, projections)
        zero = projected[0].shape[1] // 2
        keys_HxRxE, queries_HxRxE = (x[:, zero - ahead : zero + reach] for x in projected)
        rows_QxK = jnp.clip(site.distances_QxK + ahead, 0, ahead + reach - 1)
        to_position = _against(keys_HxRxE, queries_HxExQxB, rows_QxK, axis=0)
        if len(rows_QxK) > 1:
            to_content = _against(queries_HxRxE, keys_HxExKxB, rows_QxK, axis=1)
        else:  # The same sum. In decoding, each key meets only one distance.
            relative_HxExK = cpu_barrier(queries_HxRxE[:, rows_QxK[0]].mT)
            to_content = (relative_HxExK[..., None] * keys_HxExKxB).sum(axis=1)[:, None]
        return (to_position + to_content).astype(jnp.float32) / math.sqrt(shape.head_width)


def _against(
    distances_HxRxE: jax.Array, tokens_HxExLxB: jax.Array, rows_QxK: jax.Array, axis: int
) -> jax.Array:
    """Returns, as HxQxKxB, each token's product with the vector of each distance that it meets.

    The tokens are the queries if `axis` is 0, and the keys if it is 1. One matrix product scores
    them against all distances, and each pair of a query and a key then picks its own.
    """
    heads, width, count, batch = tokens_HxExLxB.shape
    products = distances_HxRxE @ tokens_HxExLxB.reshape(heads, width, -1)
    places_QxK = rows_QxK * count + jax.lax.broadcasted_iota(jnp.int32, rows_QxK.shape, axis)
    places_HxQxK = places_QxK + jnp.arange(heads)[:, None, None] * (products.shape[1] * count)
    return products.reshape(-1, batch).at[places_HxQxK].get(mode="promise_in_bounds")
