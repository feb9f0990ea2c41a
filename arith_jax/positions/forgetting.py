"""The Forgetting Transformer's attention (Lin et al. 2025): each token has a forget gate."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.layers import Dense, sum_over_later_keys
from arith_jax.positions.base import PositionScheme, Site


class Forgetting(PositionScheme):
    """Adds to a score the logarithms of the gates of all tokens after the key, up to the query."""

    causal = True

    @nn.compact
    def features(self, site: Site, x_DxLxB: jax.Array) -> jax.Array:
        gate = Dense(self.shape.heads, name=f"{site.kind}_{site.layer}")
        return jax.nn.log_sigmoid(gate(x_DxLxB).astype(jnp.float32))

    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        return sum_over_later_keys(site.key_features[:, None] * site.visible_QxKxB)
