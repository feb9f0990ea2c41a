"""Contextual positions, or CoPE (Golovneva et al. 2024): each query chooses what it counts."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.layers import sum_over_later_keys
from arith_jax.positions.base import PositionScheme, Site


class Cope(PositionScheme):
    """Adds q · e[p] to a score, where p sums the gates sigmoid(q · k) from that key to the query.

    Each layer learns its table e, which its heads share. Between two rows, e is linear.
    """

    causal = True
    max_position: ClassVar[int] = 63
    """The table's last row, at which p is capped."""
    configurable: ClassVar = ("max_position",)

    @nn.nowrap
    def refusal(self) -> str | None:
        return None if self.max_position >= 1 else "options.max_position must be at least 1"

    @nn.compact
    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        width, keys = self.shape.head_width, keys_HxExKxB.astype(jnp.float32)
        queries = queries_HxExQxB.astype(jnp.float32) / math.sqrt(width)
        gates = jax.nn.sigmoid(jnp.einsum("heqb,hekb->hqkb", queries, keys)) * site.visible_QxKxB
        positions = jnp.minimum(gates + sum_over_later_keys(gates), self.max_position)

        size = width, self.max_position + 1
        table = self.param(f"{site.kind}_{site.layer}", nn.initializers.zeros, size)
        at_rows = jnp.einsum("heqb,ep->hqpb", queries, table)
        below = jnp.minimum(positions.astype(jnp.int32), self.max_position - 1)
        low, high = (jnp.take_along_axis(at_rows, row, axis=2) for row in (below, below + 1))
        return low + (positions - below) * (high - low)
