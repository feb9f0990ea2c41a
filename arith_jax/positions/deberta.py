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

    @nn.compact
    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        shape, span = self.shape, self.shape.max_distance
        table = self.param(site.kind, nn.initializers.normal(INIT_STD), (shape.width, 2 * span))
        # No distance is as large as the number of keys, so the rest need no projecting.
        reach = min(span, keys_HxExKxB.shape[2])
        table = table[:, span - reach : span + reach].astype(shape.dtype)
        index_QxK = jnp.clip(site.distances_QxK + reach, 0, 2 * reach - 1)

        def project(name: str) -> jax.Array:
            layer = Dense(shape.heads * shape.head_width, name=f"{site.kind}_{site.layer}_{name}")
            vectors = layer(table)
            return vectors.T[index_QxK].reshape(*index_QxK.shape, shape.heads, -1)

        content_to_position = jnp.einsum("heqb,qkhe->hqkb", queries_HxExQxB, project("key"))
        relative_queries_QxKxHxE = project("query")
        if len(relative_queries_QxKxHxE) > 1:
            position_to_content = jnp.einsum(
                "qkhe,hekb->hqkb", relative_queries_QxKxHxE, keys_HxExKxB
            )
        else:  # The same sum. As a matrix product, each step of decoding would transpose the cache.
            relative = cpu_barrier(relative_queries_QxKxHxE[0].transpose(1, 2, 0))
            position_to_content = (relative[..., None] * keys_HxExKxB).sum(axis=1)[:, None]
        both = (content_to_position + position_to_content).astype(jnp.float32)
        return both / math.sqrt(shape.head_width)
