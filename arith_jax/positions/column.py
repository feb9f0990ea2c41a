"""Position coupling's ids, used relatively: a token sees only the columns next to its own."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.shapes import INIT_STD
from arith_jax.positions.base import PositionScheme, Site
from arith_jax.positions.counting import NO_COLUMNS, ItemCounter

_REACH = 2
_FIRST_ITEM = 2
# Far above attention's own mask, so that a query with no key in reach still sees no padding.
OUT_OF_REACH = -1e9


class Column(PositionScheme):
    """Learns a bias for the five differences of column, in each head of each attention."""

    shares_ids = counts_items = True

    @nn.nowrap
    def refusal(self) -> str | None:
        return None if self.layout.columns else NO_COLUMNS

    @nn.nowrap
    def locator(self) -> ItemCounter:
        return ItemCounter(self.layout, by_column=True, shifted=False)

    @nn.compact
    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        name, size = f"{site.kind}_{site.layer}", (self.shape.heads, 2 * _REACH + 1)
        table = self.param(name, nn.initializers.normal(INIT_STD), size)
        queries, keys = site.query_ids_QxB[:, None], site.key_ids_KxB
        hidden = (queries >= _FIRST_ITEM) & (keys == 0)
        index_QxKxB = jnp.where(hidden, -1, keys - queries + _REACH)
        bias = jnp.float32(OUT_OF_REACH)
        for index in range(size[1]):
            bias = jnp.where(index_QxKxB == index, table[:, index, None, None, None], bias)
        return bias
