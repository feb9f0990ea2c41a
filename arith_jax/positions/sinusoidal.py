"""Fixed sines and cosines, added to embeddings that are scaled by √width (Vaswani et al. 2017)."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.positions.base import PositionScheme


class Sinusoidal(PositionScheme):
    """Adds fixed waves. It learns nothing, and has no longest text."""

    def embed(self, x_DxLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        width = self.shape.width
        feature = np.arange(width)[:, None, None]
        angles = positions_LxB.astype(jnp.float32) * 10_000.0 ** -(feature // 2 * 2 / width)
        waves = jnp.sin(angles + feature % 2 * math.pi / 2)
        return x_DxLxB * math.sqrt(width) + waves.astype(x_DxLxB.dtype)
