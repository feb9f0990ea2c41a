"""A convolution and a broadcast with gradients arranged for a CPU, and the switch for those."""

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
    """Gives each convolution, broadcast and scan that is traced within it its faster gradient.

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


def sum_of_shifts(taps_TxF: jax.Array, rows_FxN: jax.Array, stride: int) -> jax.Array:
    """Convolves each row with its own taps, which lie `stride` apart, wherever all of them fit."""
    arranged = _arranged.get() and backend.wants().arranges_programs
    return (_arranged_shifts if arranged else _shifts)(taps_TxF, rows_FxN, stride)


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
    of_taps = [
        _row_sums(cpu_barrier(gradient * x)) for x in _windows(rows_FxN, len(taps_TxF), stride)
    ]
    return jnp.stack(of_taps), cpu_barrier(_shifts(taps_TxF[::-1], padded, stride))


_arranged_shifts = jax.custom_vjp(_shifts, nondiff_argnums=(2,))
_arranged_shifts.defvjp(_shifts_forward, _shifts_gradients)


def spread(values_D: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Broadcasts one value for each feature to an array whose first axis is the features."""
    arranged = _arranged.get() and backend.wants().arranges_programs
    return (_arranged_broadcast if arranged else _broadcast)(values_D, shape)


def _broadcast(values_D: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jax.lax.broadcast_in_dim(values_D, shape, (0,))


def _broadcast_gradient(shape: tuple[int, ...], _: None, gradient: jax.Array) -> tuple[jax.Array]:
    return (_row_sums(gradient.reshape(shape[0], -1)),)


_arranged_broadcast = jax.custom_vjp(_broadcast, nondiff_argnums=(1,))
_arranged_broadcast.defvjp(lambda x, shape: (_broadcast(x, shape), None), _broadcast_gradient)


def _row_sums(rows: jax.Array) -> jax.Array:
    """Sums by a product with ones, since XLA does not vectorise a long sum along the last axis."""
    return rows @ cpu_barrier(jnp.ones(rows.shape[1], rows.dtype))
