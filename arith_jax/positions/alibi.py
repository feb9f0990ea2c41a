"""A fixed penalty in proportion to distance (Press et al. 2022), both ways in an encoder."""

import jax
import jax.numpy as jnp

from arith_jax.positions.base import PositionScheme, Site


class Alibi(PositionScheme):
    """Penalises distance, with a fixed slope for each head."""

    def score(self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array) -> jax.Array:
        slopes_H = jnp.array(_slopes(self.shape.heads), jnp.float32)
        return -slopes_H[:, None, None, None] * abs(site.distances_QxK[..., None]).astype("float32")


def _slopes(heads: int) -> list[float]:
    """Heads beyond a power of two take the slopes in between, as in the authors' code."""
    whole = 1 << heads.bit_length() - 1
    steps = [*range(1, whole + 1), *(extra + 0.5 for extra in range(heads - whole))]
    return [2 ** (-8 * step / whole) for step in steps]
