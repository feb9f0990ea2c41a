"""Hard-ALiBi (Jelassi et al. 2024): some heads see only the last few tokens."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.positions.base import PositionScheme, Site


class HardAlibi(PositionScheme):
    """Lets head h of the first m see h tokens, its own included. The others get no positions.

    In an encoder, a head sees as far ahead as back.
    """

    masked_heads: ClassVar[int] = 0
    """The number m. With 0, it is half of the heads."""
    configurable: ClassVar = ("masked_heads",)

    @property
    def _masked(self) -> int:
        return self.masked_heads or self.shape.heads // 2

    @nn.nowrap
    def refusal(self) -> str | None:
        if not 1 <= self._masked <= self.shape.heads:
            return f"options.masked_heads must be from 1 to its {self.shape.heads} heads"
        return None

    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        heads_Hx1x1x1 = jnp.arange(self.shape.heads)[:, None, None, None]
        too_far = abs(site.distances_QxK[..., None]) > heads_Hx1x1x1
        return jnp.where(too_far & (heads_Hx1x1x1 < self._masked), -jnp.inf, 0.0)
