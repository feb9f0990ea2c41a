"""Stick-breaking attention (Tan et al. 2024), which has no softmax and no positions."""

import jax
import jax.numpy as jnp

from arith_jax.nn.layers import sum_over_later_keys
from arith_jax.positions.base import PositionScheme, Site


class StickBreaking(PositionScheme):
    """Gives each key the share sigmoid(score) of the weight that the later keys have left.

    The query's own token takes its share first. What no key takes is lost.
    """

    causal = True

    def weigh(self, site: Site, scores_HxQxKxB: jax.Array) -> jax.Array:
        log_left = sum_over_later_keys(jax.nn.log_sigmoid(-scores_HxQxKxB))
        return jax.nn.sigmoid(scores_HxQxKxB) * jnp.exp(log_left)
