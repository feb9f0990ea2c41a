"""ALiBi (Press et al. 2022) and Hard-ALiBi (Jelassi et al. 2024), which favour near tokens."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.positions.base import PositionScheme, Site


class Alibi(PositionScheme):
    """Penalises distance, with a fixed slope for each head."""

    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        slopes_H = jnp.array(slopes_of(self.shape.heads), jnp.float32)
        return -slopes_H[:, None, None, None] * abs(site.distances_QxK[..., None]).astype("float32")


def slopes_of(heads: int) -> list[float]:
    """Returns each head's slope.

    Heads beyond a power of two take the slopes in between, as in the authors' code.
    """
    whole = 1 << heads.bit_length() - 1
    steps = [*range(1, whole + 1), *(extra + 0.5 for extra in range(heads - whole))]
    return [2 ** (-8 * step / whole) for step in steps]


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
