"""A matrix product, a broadcast and a convolution, with gradients arranged for a CPU."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from arith_jax.runtime import backend
from arith_jax.runtime.backend import cpu_barrier

_arranged = contextvars.ContextVar("arranged", default=False)


@contextlib.contextmanager
def arranged_gradients() -> Iterator[None]:
    """Gives the products and broadcasts that are traced within the gradients of this file.

    Only training asks for them, since they take longer to trace and have no forward mode.
    """
    token = _arranged.set(not backend.runs_plainly())
    try:
        yield
    finally:
        _arranged.reset(token)


def gradients_are_arranged() -> bool:
    """Tells whether training is being traced, which takes gradients in reverse mode only."""
    return _arranged.get()


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """Returns `left @ right`. The gradient may copy `left`, so make that the smaller operand."""
    return _product(left, right) if _arranged.get() else left @ right


def spread(values_D: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Broadcasts one value for each feature to an array whose first axis is the features."""
    return (_spread if _arranged.get() else _broadcast)(values_D, shape)


def sum_of_shifts(taps_TxF: jax.Array, rows_FxN: jax.Array, stride: int) -> jax.Array:
    """Convolves each row with its own taps, which lie `stride` apart, wherever all of them fit."""
    arranged = _arranged.get() and backend.wants().arranges_programs
    return (_arranged_shifts if arranged else _shifts)(taps_TxF, rows_FxN, stride)


def _product_gradients(
    operands: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    left, right = operands
    few_columns = left.ndim == 2 and right.shape[1] < min(left.shape)  # No copy would pay.
    if few_columns or not backend.wants().arranges_programs:
        return gradient @ right.mT, left.mT @ gradient
    # XLA's fast CPU library takes no transposed left operand, and it repacks a transposed right
    # one, which should therefore be the smaller of the two.
    if right.shape[-2] > gradient.shape[-2]:
        return _stored(right @ gradient.mT).mT, _stored(left.mT) @ gradient
    return gradient @ right.mT, _stored(left.mT) @ gradient


def _stored(x: jax.Array) -> jax.Array:
    """Makes XLA write `x` out row by row, so that it folds no transpose into a product."""
    return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)


_product = jax.custom_vjp(lambda left, right: left @ right)
_product.defvjp(lambda left, right: (left @ right, (left, right)), _product_gradients)


def _broadcast(values_D: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jax.lax.broadcast_in_dim(values_D, shape, (0,))


def _spread_gradient(shape: tuple[int, ...], _: None, gradient: jax.Array) -> tuple[jax.Array]:
    rows = gradient.reshape(shape[0], -1)
    if not backend.wants().arranges_programs:
        return (rows.sum(axis=1),)
    # XLA does not vectorise a long sum along the last axis, but it does a product with ones.
    return (rows @ _stored(jnp.ones(rows.shape[1], rows.dtype)),)


_spread = jax.custom_vjp(_broadcast, nondiff_argnums=(1,))
_spread.defvjp(lambda values_D, shape: (_broadcast(values_D, shape), None), _spread_gradient)


def _windows(rows_FxN: jax.Array, taps: int, stride: int) -> list[jax.Array]:
    size = rows_FxN.shape[1] - (taps - 1) * stride
    return [rows_FxN[:, n * stride : n * stride + size] for n in range(taps)]


def _shifts(taps_TxF: jax.Array, rows_FxN: jax.Array, stride: int) -> jax.Array:
    windows = _windows(rows_FxN, len(taps_TxF), stride)
    return functools.reduce(jnp.add, map(jnp.multiply, taps_TxF[..., None], windows))


def _shifts_forward(
    taps_TxF: jax.Array, rows_FxN: jax.Array, stride: int
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    rows_FxN = cpu_barrier(rows_FxN)
    return cpu_barrier(_shifts(taps_TxF, rows_FxN, stride)), (taps_TxF, rows_FxN)


def _shifts_gradients(
    stride: int, operands: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Pads the gradient once. XLA would test the bounds for each tap, and so not vectorise."""
    (taps_TxF, rows_FxN), gradient = operands, cpu_barrier(gradient)
    padded = cpu_barrier(jnp.pad(gradient, ((0, 0), ((len(taps_TxF) - 1) * stride,) * 2)))
    ones = _stored(jnp.ones(gradient.shape[1], gradient.dtype))
    of_taps = [cpu_barrier(gradient * x) @ ones for x in _windows(rows_FxN, len(taps_TxF), stride)]
    return jnp.stack(of_taps), cpu_barrier(_shifts(taps_TxF[::-1], padded, stride))


_arranged_shifts = jax.custom_vjp(_shifts, nondiff_argnums=(2,))
_arranged_shifts.defvjp(_shifts_forward, _shifts_gradients)
