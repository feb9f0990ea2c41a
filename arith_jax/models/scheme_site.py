"""Calls a position scheme's hooks for one attention, in the forms that the kernels take."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.models.tokens import Bias, Heads, Mask, Tokens, Weigh
from arith_jax.positions.base import Kind, PositionScheme, Site, overrides


class SchemeAtSite(NamedTuple):
    """Applies a position scheme within one attention, whose input has these `tokens`.

    In cross-attention the scheme does nothing, unless it sets `shares_ids`.
    """

    scheme: PositionScheme
    kind: Kind
    layer: int
    mask: Mask
    tokens: Tokens

    def rotate_queries(self, x_HxExLxB: jax.Array) -> jax.Array:
        if not self._uses("rotate", "rotate_queries"):
            return x_HxExLxB
        return self.scheme.rotate_queries(x_HxExLxB, self.tokens.positions_LxB)

    def rotate_keys(self, x_HxExLxB: jax.Array) -> jax.Array:
        if not self._uses("rotate", "rotate_keys"):
            return x_HxExLxB
        return self.scheme.rotate_keys(x_HxExLxB, self.tokens.positions_LxB)

    def features(self, x_DxLxB: jax.Array) -> Any:
        """Returns the features that the scheme caches beside each key, or None if it has none.

        Padding tokens get zeros.
        """
        if not self._uses("features"):
            return None
        own = Heads(x_DxLxB, self.tokens)
        found = self.scheme.features(self._site(own, own), x_DxLxB)
        return jax.tree.map(lambda x: jnp.where(self.tokens.attention_mask_LxB, x, 0), found)

    def bias(self, queries: Heads, keys: Heads) -> Bias | None:
        """Returns a function that computes the scheme's attention bias, or None if there is none.

        A kernel may call the function on any part of these queries and keys.
        """

        def score(scheme: PositionScheme, queries: Heads, keys: Heads) -> Any:
            site = self._site(queries, keys)
            return scheme.score(site, queries.vectors_HxExLxB, keys.vectors_HxExLxB)

        # This call tells whether the scheme has a bias here, and creates its weights.
        if not self._uses("score") or score(self.scheme, queries, keys) is None:
            return None
        unbound, variables = self.scheme.unbind()  # Flax lets no bound module into a loop.

        def bias(queries: Heads, keys: Heads) -> jax.Array:
            term = score(unbound.bind(variables), queries, keys)
            return jnp.atleast_1d(term) / self.scheme.score_divisor

        return bias

    def weigh(self, queries: Heads, keys: Heads) -> Weigh | None:
        """Returns the function that replaces the softmax, if the scheme has one."""
        if not self._uses("weigh"):
            return None
        if self.scheme.is_initializing():  # This call creates its weights.
            site = self._site(queries, keys)
            self.scheme.weigh(site, jnp.zeros((self.scheme.shape.heads, *site.visible_QxKxB.shape)))
        unbound, variables = self.scheme.unbind()

        def weigh(queries: Heads, keys: Heads, scores_HxQxKxB: jax.Array) -> jax.Array:
            site = self._site(queries, keys)
            weights_HxQxKxB = unbound.bind(variables).weigh(site, scores_HxQxKxB)
            return jnp.where(site.visible_QxKxB, weights_HxQxKxB, 0)

        return weigh

    def _uses(self, *hooks: str) -> bool:
        acts = self.kind != "cross" or self.scheme.shares_ids
        return acts and overrides(type(self.scheme), *hooks)

    def _site(self, queries: Heads, keys: Heads) -> Site:
        ids = queries.tokens.positions_LxB, keys.tokens.positions_LxB
        visible = self.mask(queries.tokens, keys.tokens)
        return Site(
            self.kind,
            self.layer,
            *ids,
            queries.tokens.distances_to(keys.tokens),
            jnp.broadcast_to(visible, (len(ids[0]), *ids[1].shape)),
            queries.features,
            keys.features,
            self.mask.causal and not self.mask.prefix,
        )
