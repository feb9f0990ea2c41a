"""Whole numbers of 64 bits on devices that have only 32."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_HALF, _HALF_MASK = 16, 0xFFFF


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Int64:
    """An array of 64-bit integers in two's complement, stored as two 32-bit halves.

    Its `+`, `-`, `*` and `%` give what NumPy's int64 gives, so a task's `apply` and a format's
    digit arithmetic run on a device as they are written.
    """

    high: Any
    low: Any
    """The lower 32 bits of each number, where `high` has the upper 32. Both arrays are uint32."""

    __array_ufunc__ = None  # NumPy's functions refuse it, and do not treat it as one object.

    @classmethod
    def of(cls, x: Any) -> "Int64":
        """Converts Python or NumPy integers, or a JAX array of int32, to an `Int64`."""
        if isinstance(x, Int64):
            return x
        if isinstance(x, jax.Array):
            x = x.astype(jnp.int32)
            return cls((x >> 31).astype(jnp.uint32), x.astype(jnp.uint32))
        x = np.asarray(x).astype(np.int64, casting="safe")
        return cls((x >> 32).astype(np.uint32), x.astype(np.uint32))

    def to_numpy(self) -> np.ndarray:
        return np.asarray(self.high).astype(np.int64) << 32 | np.asarray(self.low)

    def to_float(self) -> jax.Array:
        size = (-self).where(self.negative, self)
        rounded = size.high.astype(jnp.float32) * 2.0**32 + size.low.astype(jnp.float32)
        return jnp.where(self.negative, -rounded, rounded)

    def map(self, function: Callable[[Any], Any]) -> "Int64":
        """Applies a function to both halves. It may only move elements, as indexing does."""
        return Int64(function(self.high), function(self.low))

    def where(self, condition: jax.Array, otherwise: Any) -> "Int64":
        return jax.tree.map(lambda x, y: jnp.where(condition, x, y), self, Int64.of(otherwise))

    @property
    def negative(self) -> jax.Array:
        return self.high >> 31 == 1

    def __eq__(self, other: Any) -> jax.Array:  # type: ignore[override]
        other = Int64.of(other)
        return (self.high == other.high) & (self.low == other.low)

    def __ne__(self, other: Any) -> jax.Array:  # type: ignore[override]
        return ~(self == other)

    def __add__(self, other: Any) -> "Int64":
        other = Int64.of(other)
        low = self.low + other.low
        return Int64(self.high + other.high + (low < self.low), low)

    def __neg__(self) -> "Int64":
        return Int64(~self.high, ~self.low) + 1

    def __sub__(self, other: Any) -> "Int64":
        return self + (-other if isinstance(other, Int64) else Int64.of(-other))

    def __mul__(self, other: Any) -> "Int64":
        other = Int64.of(other)
        (x1, x0), (y1, y0) = _halves(self.low), _halves(other.low)
        first = x1 * y0 + (x0 * y0 >> _HALF)
        second = x0 * y1 + (first & _HALF_MASK)
        carried = x1 * y1 + (first >> _HALF) + (second >> _HALF)
        return Int64(self.high * other.low + self.low * other.high + carried, self.low * other.low)

    __radd__, __rmul__ = __add__, __mul__

    def __mod__(self, divisor: int) -> "Int64":
        # The bits of a negative number stand for 2**64 more than it.
        rest = self.divide(divisor)[1] - self.negative * (2**64 % divisor)
        return Int64.of(rest % divisor)

    def divide(self, divisor: int) -> tuple["Int64", jax.Array]:
        """Computes `divmod` for non-negative numbers, by long division. The remainder is int32."""
        if not isinstance(divisor, int) or not 0 < divisor <= _HALF_MASK:
            raise TypeError(f"Int64 divides by 1 to {_HALF_MASK} only.")
        (high, rest), low = divmod(self.high, divisor), 0
        for half in _halves(self.low):
            quotient, rest = divmod(rest << _HALF | half, divisor)
            low = low << _HALF | quotient
        return Int64(high, low), rest.astype(jnp.int32)


def _halves(x: Any) -> tuple[Any, Any]:
    return x >> _HALF, x & _HALF_MASK
