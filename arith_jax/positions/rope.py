"""Rotary positions (Su et al. 2021). Feature i pairs with feature i + E/2, as in Llama."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from arith_jax.positions.base import PositionScheme
from arith_jax.runtime.backend import cpu_barrier

PART = 2 * np.pi / 2**32
"""The angle in whose multiples the rotations are counted."""


class Rope(PositionScheme):
    """Rotates queries and keys, so that their product depends on their distance."""

    @nn.nowrap
    def refusal(self) -> str | None:
        if self.shape.head_width % 2:
            return f"it rotates pairs of features, and each head has {self.shape.head_width}"
        return None

    def rotate(self, x_HxExLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        angles = _angles(positions_LxB, self.shape.head_width // 2, self.shape.style.rope_base)
        # Without the barrier, XLA takes the sines again for every head.
        cos, sin = cpu_barrier((jnp.cos(angles), jnp.sin(angles)))
        first, second = jnp.split(x_HxExLxB.astype(jnp.float32), 2, axis=1)
        turned = jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=1)
        return turned.astype(x_HxExLxB.dtype)


def _angles(positions_LxB: jax.Array, pairs: int, base: float) -> jax.Array:
    """Returns angles from -pi to pi, as exact at the millionth position as at the first.

    A float32 product of position and speed would lose more digits the farther the position. So
    angles are counted in 2³² parts of a turn, where whole turns drop out as an integer overflows.
    """
    speeds = whole_speeds(pairs, base)[:, None, None].astype(np.int32)
    return (positions_LxB.astype(jnp.int32) * speeds).astype(jnp.float32) * np.float32(PART)


def whole_speeds(pairs: int, base: float) -> np.ndarray:
    """Returns by how many `PART`s each pair of features turns from one position to the next."""
    speeds: np.ndarray = np.round(base ** -(np.arange(pairs) / pairs) / PART)
    return speeds
