"""A learned bias for each head and bucket of distances (Raffel et al. 2020)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from arith_jax.nn.shapes import INIT_STD
from arith_jax.positions.base import PositionScheme, Site

_BUCKETS = 32


class T5(PositionScheme):
    """The layers of a stack share one table."""

    @nn.nowrap
    def refusal(self) -> str | None:
        exact = _BUCKETS // 2
        if self.shape.max_distance <= exact:
            return f"its buckets need a model.max_distance above {exact}"
        return None

    @nn.compact
    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        shape, distances = self.shape, site.distances_QxK
        table = self.param(site.kind, nn.initializers.normal(INIT_STD), (shape.heads, _BUCKETS))
        if site.kind == "encoder":
            half = _BUCKETS // 2
            buckets = _bucket(abs(distances), half, shape.max_distance) + half * (distances < 0)
        else:
            buckets = _bucket(jnp.maximum(distances, 0), _BUCKETS, shape.max_distance)
        return jnp.asarray(table)[:, buckets, None]


def _bucket(distances: jax.Array, buckets: int, farthest: int) -> jax.Array:
    """Returns each distance's bucket.

    Half the buckets hold one distance each. The rest grow logarithmically up to `farthest`.
    """
    exact = buckets // 2
    growth = np.log(np.arange(exact, farthest + 1) / exact) / math.log(farthest / exact)
    wide = np.minimum(exact + (growth * exact + 1e-9).astype(int), buckets - 1)
    return jnp.array([*range(exact), *wide], jnp.int32)[jnp.minimum(distances, farthest)]
