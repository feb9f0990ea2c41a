"""Affine arithmetic: vectors that follow some unknowns linearly, up to a bounded remainder.

The K unknowns each lie between -1 and 1. Every operation encloses its true result, and what it
adds to the remainder shrinks with the square of the ranges. Here the features F are the last axis,
and any axes before them hold separate vectors.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp

TURNING_POINTS = {"gelu": 1.4185040, "exact_gelu": 2**0.5, "relu": 1.0, "silu": 2.3993573}
"""An activation's slope is monotonic, except that it may turn here and at the negative of this."""
_PIECES = 4
"""Into how many pieces `through` cuts a range, if the vector follows any unknowns."""


@dataclasses.dataclass(frozen=True)
class Box:
    """Bounds a deviation from 0, as a sum of boxes that linear layers have since transformed.

    Each box keeps the product of the matrices that it has passed. Terms cancel in that product,
    where a plain interval would grow at each layer by the sum of the weights' sizes.
    """

    own_F: Any = None
    """The radius of the box that has passed no linear layer, if there is such a box."""
    mapped: tuple[tuple[jax.Array, jax.Array], ...] = ()
    """The boxes that have passed linear layers, each as its N radii and the layers' NxF product."""

    @functools.cached_property
    def radius_F(self) -> Any:
        """Returns the largest deviation of each feature."""
        own_F = 0 if self.own_F is None else self.own_F
        return own_F + sum(radius @ abs(matrix) for radius, matrix in self.mapped)

    def __add__(self, other: "Box") -> "Box":
        own = [x.own_F for x in (self, other) if x.own_F is not None]
        return Box(sum(own) if own else None, self.mapped + other.mapped)

    def linear(self, kernel_GxF: jax.Array) -> "Box":
        """Bounds `kernel @ deviation`."""
        mapped = tuple((radius, matrix @ kernel_GxF.T) for radius, matrix in self.mapped)
        return Box(None, mapped + (() if self.own_F is None else ((self.own_F, kernel_GxF.T),)))

    def scaled(self, scale_F: jax.Array) -> "Box":
        """Bounds `scale * deviation`. Only a scale of one number leaves the matrices in place."""
        if scale_F.shape[-1] > 1:
            return Box(abs(scale_F) * self.radius_F)
        return self.map_radii(lambda radius: abs(scale_F) * radius)

    def along(self, direction_F: jax.Array) -> "Box":
        """Bounds the dot product of the deviation with a direction, as one feature."""
        parts = [radius * abs(direction_F @ matrix.T) for radius, matrix in self.mapped]
        parts.append(abs(direction_F) * (0 if self.own_F is None else self.own_F))
        return Box(sum(part.sum(axis=-1, keepdims=True) for part in parts))

    def map_radii(self, function: Callable[[jax.Array], jax.Array]) -> "Box":
        """Applies a function to the radii of each box."""
        own_F = None if self.own_F is None else function(self.own_F)
        return Box(own_F, tuple((function(radius), matrix) for radius, matrix in self.mapped))


@dataclasses.dataclass(frozen=True)
class Slopes:
    """Holds how one vector moves with each unknown."""

    matrix_KxF: jax.Array
    reach: Box | None = None
    """An optional bound on how far the unknowns move the vector. With this bound, the matrix need
    not have a row for each unknown. `any_length/bounds.py` uses that to find the final slopes
    backwards, at far less cost."""

    @functools.cached_property
    def radius_F(self) -> jax.Array:
        """Returns how far the unknowns can move each feature."""
        return abs(self.matrix_KxF).sum(axis=0) if self.reach is None else self.reach.radius_F

    def __add__(self, other: "Slopes") -> "Slopes":
        reach = self.reach and other.reach and self.reach + other.reach
        return Slopes(self.matrix_KxF + other.matrix_KxF, reach)

    def linear(self, kernel_GxF: jax.Array) -> "Slopes":
        return Slopes(self.matrix_KxF @ kernel_GxF.T, self.reach and self.reach.linear(kernel_GxF))

    def scaled(self, scale_F: jax.Array) -> "Slopes":
        return Slopes(self.matrix_KxF * scale_F, self.reach and self.reach.scaled(scale_F))

    def along(self, direction_F: jax.Array) -> "Slopes":
        matrix_Kx1 = (self.matrix_KxF * direction_F).sum(axis=-1, keepdims=True)
        return Slopes(matrix_Kx1, self.reach and self.reach.along(direction_F))


@dataclasses.dataclass(frozen=True)
class Affine:
    """Stands for any vector within `remainder` of `centre + unknowns @ slopes`."""

    centre_F: jax.Array
    remainder: Box = Box()
    slopes: Slopes | None = None

    @classmethod
    def around(cls, centre_F: jax.Array, radius_F: jax.Array) -> Self:
        """Returns the plain intervals, which follow no unknown."""
        return cls(centre_F, Box(radius_F))

    @functools.cached_property
    def radius_F(self) -> jax.Array:
        """Returns how far each feature can lie from its centre."""
        moved_F = self.slopes.radius_F if self.slopes else jnp.zeros_like(self.centre_F)
        return moved_F + self.remainder.radius_F

    @property
    def size_F(self) -> jax.Array:
        """Returns the largest absolute value of each feature."""
        return abs(self.centre_F) + self.radius_F

    def __add__(self, other: "Affine") -> "Affine":
        both = self.slopes and other.slopes and self.slopes + other.slopes
        slopes = both or self.slopes or other.slopes
        return Affine(self.centre_F + other.centre_F, self.remainder + other.remainder, slopes)

    def __mul__(self, other: "Affine") -> "Affine":
        """Multiplies feature by feature. `other` may have one feature, which then broadcasts."""
        first_order = self.scaled(other.centre_F) + other.scaled(self.centre_F)
        product = dataclasses.replace(first_order, centre_F=self.centre_F * other.centre_F)
        return product.widened(self.radius_F * other.radius_F)

    def times_number(
        self, number: "Affine", with_new_unknowns: Callable[[Slopes, jax.Array], Slopes]
    ) -> "Affine":
        """Multiplies by one uncertain number, more tightly than `*` does.

        Two terms of second order are the number's deviation times the linear part, and the number's
        remainder times the centre. `*` puts them in a box, where they can no longer cancel in later
        layers. Here `with_new_unknowns` gets them as slopes and as one vector, and must return
        their sum as slopes on unknowns that nothing else uses.
        """
        assert self.slopes
        assert number.slopes
        second_order = with_new_unknowns(
            self.slopes.scaled(number.radius_F), self.centre_F * number.remainder.radius_F
        )
        slopes = number.slopes.scaled(self.centre_F) + second_order
        rest = Affine(jnp.zeros_like(self.centre_F), self.remainder.scaled(number.radius_F), slopes)
        return self.scaled(number.centre_F) + rest

    def shifted(self, shift_F: Any) -> "Affine":
        """Returns `self + shift`."""
        return dataclasses.replace(self, centre_F=self.centre_F + shift_F)

    def widened(self, error_F: jax.Array) -> "Affine":
        """Returns `self + x`, for any x whose features are no larger than `error`."""
        return dataclasses.replace(self, remainder=self.remainder + Box(error_F))

    def scaled(self, scale_F: jax.Array) -> "Affine":
        """Returns `scale * self`."""
        slopes = self.slopes and self.slopes.scaled(scale_F)
        return Affine(scale_F * self.centre_F, self.remainder.scaled(scale_F), slopes)

    def linear(self, kernel_GxF: jax.Array) -> "Affine":
        """Returns `kernel @ self`."""
        slopes = self.slopes and self.slopes.linear(kernel_GxF)
        return Affine(self.centre_F @ kernel_GxF.T, self.remainder.linear(kernel_GxF), slopes)

    def last(self, count: int) -> "Affine":
        """Returns the last vectors along the first axis."""
        return Affine(self.centre_F[-count:], self.remainder.map_radii(lambda x: x[-count:]))

    def mean_square(self) -> tuple["Affine", jax.Array]:
        """Returns the mean of the features' squares as one feature, and a floor beneath it."""
        centre_F, radius_F = self.centre_F, self.radius_F
        mean = functools.partial(jnp.mean, axis=-1, keepdims=True)
        # (c + d)² is c² + 2cd + d², and d² lies between 0 and the radius squared.
        direction_F, half = 2 * centre_F / centre_F.shape[-1], mean(radius_F**2) / 2
        slopes = self.slopes and self.slopes.along(direction_F)
        squares = Affine(mean(centre_F**2) + half, self.remainder.along(direction_F), slopes)
        smallest = mean(jnp.maximum(abs(centre_F) - radius_F, 0) ** 2)
        return squares.widened(half), smallest

    def on_tangent(self, function: Callable[[Any], jax.Array], *_: Any) -> "Affine":
        """Approximates `through` for narrow ranges, at far less cost. It encloses nothing."""
        value_F, slope_F = jax.jvp(function, (self.centre_F,), (jnp.ones_like(self.centre_F),))
        return dataclasses.replace(self.scaled(slope_F), centre_F=value_F)

    def through(
        self, function: Callable[[Any], jax.Array], turn: float | None = None, floor: Any = -jnp.inf
    ) -> "Affine":
        """Applies a function to each feature, which is known not to lie below `floor`.

        The function's slope must be monotonic, except that it may turn at `turn` and at `-turn`.
        """
        pieces = _PIECES if self.slopes else 1
        low_F = jnp.maximum(self.centre_F - self.radius_F, floor)
        width_F = jnp.maximum(self.centre_F + self.radius_F - low_F, 0)
        xs = [low_F + width_F * (n / pieces) for n in range(pieces + 1)]

        def with_slope(x: Any) -> tuple[jax.Array, jax.Array]:
            return jax.jvp(function, (x,), (jnp.ones_like(x),))

        ys, slopes = zip(*map(with_slope, xs), strict=True)
        # Any slope gives a sound line. The chord's is the closest, unless the range is a point.
        is_wide_F = width_F > 1e-9 * abs(low_F) + 1e-100
        chord_F = (ys[-1] - ys[0]) / jnp.where(is_wide_F, width_F, 1)
        slope_F = jnp.where(is_wide_F, chord_F, slopes[0])
        rests = [y - slope_F * x for x, y in zip(xs, ys, strict=True)]
        below_F = above_F = rests[0]
        for n in range(pieces):
            least, most = _ordered(slopes[n], slopes[n + 1])
            for point in () if turn is None else (-turn, turn):
                inside = (xs[n] < point) & (point < xs[n + 1])
                met = jnp.where(inside, with_slope(jnp.asarray(point, low_F.dtype))[1], least)
                least, most = jnp.minimum(least, met), jnp.maximum(most, met)
            # Over a width h, a function leaves its chord by h/4 of its slope's range or less.
            bulge_F = (most - least) * width_F / (4 * pieces)
            lower, upper = _ordered(rests[n], rests[n + 1])
            below_F = jnp.minimum(below_F, lower - bulge_F)
            above_F = jnp.maximum(above_F, upper + bulge_F)
        line = self.scaled(slope_F).shifted((above_F + below_F) / 2)
        return line.widened((above_F - below_F) / 2)


def _ordered(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.minimum(a, b), jnp.maximum(a, b)
