"""Stick-breaking attention (Tan et al. 2024), which has no softmax and no positions."""

import jax
import jax.numpy as jnp

from arith_jax.nn.layers import sum_over_later_keys
from arith_jax.positions.base import PositionScheme, Site


class StickBreaking(PositionScheme):
    """Gives each key the share sigmoid(score) of the weight that the later keys have left.

    As in the authors' code, a token does not attend to itself, and the weight that no earlier key
    takes goes to its own value. Under `model.stick_breaking=with_self`, the token takes its share
    first, like any key, and the weight that is left is lost.
    """

    causal = True

    def weigh(self, site: Site, scores_HxQxKxB: jax.Array) -> jax.Array:
        is_skipped = self.shape.style.stick_breaking != "with_self"
        own_QxKx1 = (site.distances_QxK == 0)[..., None] & is_skipped
        log_passed = jnp.where(own_QxKx1, 0, jax.nn.log_sigmoid(-scores_HxQxKxB))
        weights = jax.nn.sigmoid(scores_HxQxKxB) * jnp.exp(sum_over_later_keys(log_passed))
        return jnp.where(own_QxKx1, jnp.exp(log_passed.sum(axis=2, keepdims=True)), weights)
