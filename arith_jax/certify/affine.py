"""Affine arithmetic: vectors that follow some unknowns linearly, up to a bounded remainder.

The K unknowns each lie between -1 and 1. Every operation encloses its true result, and what it
adds to the remainder shrinks with the square of the ranges. With K = 0 it is plain arithmetic.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_PIECES = 4


@dataclasses.dataclass(frozen=True)
class Affine:
    """Stands for any vector within `remainder` of `centre + slopes @ unknowns`."""

    centre_F: jax.Array
    slopes_FxK: jax.Array
    remainder_F: jax.Array

    @property
    def radius_F(self) -> jax.Array:
        """Returns how far each feature can lie from its centre."""
        return abs(self.slopes_FxK).sum(axis=1) + self.remainder_F

    def __add__(self, other: "Affine") -> "Affine":
        return Affine(
            self.centre_F + other.centre_F,
            self.slopes_FxK + other.slopes_FxK,
            self.remainder_F + other.remainder_F,
        )

    def __mul__(self, other: "Affine") -> "Affine":
        """Multiplies feature by feature. Either may have one feature, which then broadcasts."""
        first = self.scaled(other.centre_F) + other.scaled(self.centre_F)
        rest_F = first.remainder_F + self.radius_F * other.radius_F
        return Affine(self.centre_F * other.centre_F, first.slopes_FxK, rest_F)

    def shifted(self, shift_F: Any) -> "Affine":
        """Returns `self + shift`."""
        return dataclasses.replace(self, centre_F=self.centre_F + shift_F)

    def scaled(self, scale_F: jax.Array) -> "Affine":
        """Returns `scale * self`."""
        slopes_FxK = scale_F[:, None] * self.slopes_FxK
        return Affine(scale_F * self.centre_F, slopes_FxK, abs(scale_F) * self.remainder_F)

    def linear(self, kernel_GxF: jax.Array) -> "Affine":
        """Returns `kernel @ self`."""
        centre_G = kernel_GxF @ self.centre_F
        return Affine(centre_G, kernel_GxF @ self.slopes_FxK, abs(kernel_GxF) @ self.remainder_F)

    def inverse_size(self, epsilon: float) -> "Affine":
        """Returns 1 / sqrt(mean(self²) + epsilon), as one feature."""
        centre_F, radius_F = self.centre_F, self.radius_F
        # (c + d)² is c² + 2cd + d², and d² lies between 0 and the radius squared.
        half = jnp.mean(radius_F**2) / 2
        squares = self.linear(2 * centre_F[None] / len(centre_F)).shifted(
            half - jnp.mean(centre_F**2)
        )
        squares = dataclasses.replace(squares, remainder_F=squares.remainder_F + half)
        smallest = jnp.mean(jnp.maximum(abs(centre_F) - radius_F, 0) ** 2)
        return squares.through(lambda x: (x + epsilon) ** -0.5, floor=smallest)

    def through(
        self, function: Callable[[Any], jax.Array], turn: float | None = None, floor: Any = -jnp.inf
    ) -> "Affine":
        """Applies a function to each feature, which is known not to lie below `floor`.

        The function's slope must be monotonic, except that it may turn at `turn` and at `-turn`.
        """
        if not self.slopes_FxK.size:
            return dataclasses.replace(self, centre_F=function(self.centre_F))
        low_F = jnp.maximum(self.centre_F - self.radius_F, floor)
        width_F = jnp.maximum(self.centre_F + self.radius_F - low_F, 0)
        xs = low_F + width_F * jnp.linspace(0, 1, _PIECES + 1)[:, None]

        def with_slopes(x: jax.Array) -> tuple[jax.Array, jax.Array]:
            return jax.jvp(function, (x,), (jnp.ones_like(x),))

        ys, slopes = with_slopes(xs)
        met = [slopes[:-1], slopes[1:]]
        for point in () if turn is None else (-turn, turn):
            met.append(with_slopes(jnp.clip(point, xs[:-1], xs[1:]))[1])
        # On a piece of width h, a function leaves its chord by at most h/4 times its slope's range.
        bulges = jnp.ptp(jnp.stack(met), axis=0) * width_F / (4 * _PIECES)
        slope_F = jnp.where(width_F > 1e-9, (ys[-1] - ys[0]) / width_F, slopes[0])
        rest = ys - slope_F * xs
        below_F = (jnp.minimum(rest[:-1], rest[1:]) - bulges).min(axis=0)
        above_F = (jnp.maximum(rest[:-1], rest[1:]) + bulges).max(axis=0)
        line = self.scaled(slope_F).shifted((above_F + below_F) / 2)
        return dataclasses.replace(line, remainder_F=line.remainder_F + (above_F - below_F) / 2)
