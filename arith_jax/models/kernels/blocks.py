"""Sums in short blocks, which XLA vectorises on a CPU."""

import jax

from arith_jax.runtime.backend import cpu_barrier, on_cpu
from arith_jax.runtime.tuning import SUM_BLOCK


def dot(a: jax.Array, b: jax.Array, axis: int, block: int = SUM_BLOCK) -> jax.Array:
    """`(a * b).sum(axis)`, as a loop of its own."""
    if a.shape[axis] <= 2 * block or a.shape[axis] % block:
        return cpu_barrier((a * b).sum(axis))
    a, b = (x.reshape(*x.shape[:axis], -1, block, *x.shape[axis + 1 :]) for x in (a, b))
    return cpu_barrier(cpu_barrier((a * b).sum(axis + 1)).sum(axis))


def round_slots(slots: int) -> int:
    """Returns the size of a cache for this many tokens, on which a CPU's `dot` is fast."""
    return slots if slots <= 2 * SUM_BLOCK or not on_cpu() else slots + -slots % SUM_BLOCK
