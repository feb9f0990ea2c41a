"""Contextual positions, or CoPE (Golovneva et al. 2024): each query chooses what it counts."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.layers import sum_over_later_keys
from arith_jax.positions.base import PositionScheme, Site
from arith_jax.runtime import tuning
from arith_jax.runtime.backend import cpu_barrier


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
        width = self.shape.head_width
        size = width, self.max_position + 1
        table = self.param(f"{site.kind}_{site.layer}", nn.initializers.zeros, size)
        queries, keys = (x.astype(jnp.float32) for x in (queries_HxExQxB, keys_HxExKxB))
        table, scale = table / math.sqrt(width), 1 / math.sqrt(width)
        if queries.shape[2] == 1 or keys.shape[2] > tuning.MAX_KEYS_SUMMED_BY_PRODUCT:
            gates = jax.nn.sigmoid(jnp.einsum("heqb,hekb->hqkb", queries, keys) * scale)
            gates *= site.visible_QxKxB
            at_rows = jnp.einsum("heqb,ep->hqpb", queries, table)
            return _interpolated(at_rows, gates + sum_over_later_keys(gates))
        # The same, as BxHxKxQ. There each sum is a matrix product, and the kernel has the first.
        queries, keys = (jnp.moveaxis(x, -1, 0) for x in (queries, keys))
        visible_Bx1xKxQ = cpu_barrier(site.visible_QxKxB.T[:, None])
        gates = jax.nn.sigmoid(keys.mT @ queries * scale) * visible_Bx1xKxQ
        later = jnp.tri(keys.shape[3]).T
        later, table = (jnp.broadcast_to(x, (*keys.shape[:2], *x.shape)) for x in (later, table.T))
        with jax.default_matmul_precision("highest"):
            positions = later @ gates
        return _interpolated(table @ queries, positions).transpose(1, 3, 2, 0)


def _interpolated(at_rows: jax.Array, positions: jax.Array) -> jax.Array:
    """Reads a table's rows, which lie along axis 2, at positions between them."""
    last = at_rows.shape[2] - 1
    positions = jnp.minimum(positions, last)
    below = jnp.minimum(positions.astype(jnp.int32), last - 1)
    # A gather by one flat index is several times as fast as `take_along_axis`, with its four.
    first, second, _, inner = at_rows.shape
    outer = jnp.arange(first * second).reshape(first, second, 1, 1)
    places = (outer * (last + 1) + below) * inner + jnp.arange(inner)
    flat = at_rows.ravel()
    low, high = (
        flat.at[x].get(mode="promise_in_bounds", wrap_negative_indices=False)
        for x in (places, places + inner)
    )
    return low + (positions - below) * (high - low)
