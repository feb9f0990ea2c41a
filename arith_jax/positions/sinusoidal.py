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
        speeds, phases = (x[:, None, None] for x in waves(width))
        added = jnp.sin(positions_LxB.astype(jnp.float32) * speeds + phases)
        return x_DxLxB * math.sqrt(width) + added.astype(x_DxLxB.dtype)


def waves(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the speed and the phase of each feature's sine."""
    feature = np.arange(width)
    return 10_000.0 ** -(feature // 2 * 2 / width), feature % 2 * math.pi / 2
