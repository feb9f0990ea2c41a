"""Three ways to do attention's two products. Each keeps keys and values in its own layout.

All take and give arrays with the batch last, so the equations in `attention` are written once.
"""

import abc

import jax
import jax.numpy as jnp

from arith_jax.runtime import tuning

KEY_AXIS = 2
_barrier = jax.lax.optimization_barrier


class Kernel(abc.ABC):
    """A stored array keeps its keys along `KEY_AXIS`."""

    most_queries = query_chunk = tuning.MOST_QUERIES
    """More than `most_queries` are taken up to this many at a time."""
    one_by_one: "Kernel | None" = None
    """If set, it does those chunks, one example at a time."""

    @abc.abstractmethod
    def store(self, x_HxExKxB: jax.Array) -> jax.Array: ...

    @abc.abstractmethod
    def load(self, stored: jax.Array) -> jax.Array:
        """The inverse of `store`."""

    @abc.abstractmethod
    def compare(self, queries_HxExQxB: jax.Array, keys: jax.Array) -> jax.Array:
        """Dot products, HxQxKxB."""

    @abc.abstractmethod
    def mix(self, weights_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        """Weighted sums, HxExQxB."""

    def softmax(self, scores_HxQxKxB: jax.Array) -> jax.Array:
        return jax.nn.softmax(scores_HxQxKxB, axis=KEY_AXIS)

    def softmax_and_mix(self, scores_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        return self.mix(self.softmax(scores_HxQxKxB).astype(values.dtype), values)

    def hold(self, stored: jax.Array) -> jax.Array:
        """Readies keys or values for the products, which may read a part of them."""
        return stored

    def stages(self, slots: int) -> list[int]:
        """The rising numbers of slots to which a step may confine itself while a cache fills."""
        return [slots]


class Matmul(Kernel):
    """Batched matrix products: the plain way, for accelerators, and training on long sequences."""

    def store(self, x_HxExKxB: jax.Array) -> jax.Array:
        return jnp.einsum("hekb->bhke", x_HxExKxB)

    def load(self, stored: jax.Array) -> jax.Array:
        return jnp.einsum("bhke->hekb", stored)

    def compare(self, queries_HxExQxB: jax.Array, keys: jax.Array) -> jax.Array:
        return jnp.einsum("heqb,bhke->hqkb", queries_HxExQxB, keys)

    def mix(self, weights_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.einsum("hqkb,bhke->heqb", weights_HxQxKxB, values)


class _Single(Kernel):
    """Matrix products on a CPU, for one example with many queries. Its scores stay in cache."""

    def store(self, x_HxExKxB: jax.Array) -> jax.Array:
        return x_HxExKxB

    def load(self, stored: jax.Array) -> jax.Array:
        return stored

    def compare(self, queries_HxExQxB: jax.Array, keys: jax.Array) -> jax.Array:
        return (queries_HxExQxB[..., 0].swapaxes(1, 2) @ keys[..., 0])[..., None]

    def mix(self, weights_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        mixed_HxQxE = weights_HxQxKxB[..., 0] @ values[..., 0].swapaxes(1, 2)
        return mixed_HxQxE.swapaxes(1, 2)[..., None]

    def softmax_and_mix(self, scores_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        heads, queries, keys, _ = scores_HxQxKxB.shape
        # Blocks of keys stand in for the batch, so that maxima and sums run in vector registers.
        blocks = heads, queries, -1, 1 if keys % tuning.SUM_BLOCK else tuning.SUM_BLOCK
        scores = _barrier(scores_HxQxKxB[..., 0])
        top = _barrier(_barrier(scores.reshape(blocks).max(KEY_AXIS)).max(KEY_AXIS))
        powers = _barrier(jnp.exp(scores - jax.lax.stop_gradient(top)[..., None]))
        totals = _barrier(powers.reshape(blocks).sum(KEY_AXIS)).sum(KEY_AXIS)
        mixed = self.mix(powers[..., None].astype(values.dtype), values)
        return (mixed / totals[:, None, :, None]).astype(values.dtype)


class Lanes(Kernel):
    """Multiply-and-add across the batch, for a CPU, where tiny matrix products are slow.

    The barriers keep each product a loop of its own. Fused with its neighbours, it would compute
    their values afresh for every term of the sum.
    """

    most_queries = tuning.MOST_QUERIES_IN_LANES
    query_chunk = tuning.QUERIES_OF_ONE_EXAMPLE
    one_by_one = _Single()

    def store(self, x_HxExKxB: jax.Array) -> jax.Array:
        return x_HxExKxB

    def load(self, stored: jax.Array) -> jax.Array:
        return stored

    def hold(self, stored: jax.Array) -> jax.Array:
        return _barrier(stored)

    def compare(self, queries_HxExQxB: jax.Array, keys: jax.Array) -> jax.Array:
        return _dot(_barrier(queries_HxExQxB)[:, :, :, None], keys[:, :, None], axis=1)

    def mix(self, weights_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        # A pretrained model's wide heads outgrow the cache, and short sums then read memory better.
        block = tuning.SUM_BLOCK // 2 if values.shape[1] >= tuning.WIDE_HEAD else tuning.SUM_BLOCK
        return _dot(_barrier(weights_HxQxKxB)[:, None], values[:, :, None], 3, block)

    def softmax_and_mix(self, scores_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        if scores_HxQxKxB.shape[KEY_AXIS] <= 2 * tuning.SUM_BLOCK:
            return super().softmax_and_mix(scores_HxQxKxB, values)
        # Long sequences come in narrow batches, over which alone XLA would not vectorise exp.
        scores = _barrier(scores_HxQxKxB)
        shifted = _barrier(scores - jax.lax.stop_gradient(scores.max(KEY_AXIS, keepdims=True)))
        powers = _barrier(jnp.exp(_barrier(shifted.ravel()))).reshape(scores.shape)
        mixed = self.mix(powers.astype(values.dtype), values)
        return (mixed / powers.sum(KEY_AXIS)[:, None]).astype(values.dtype)

    def stages(self, slots: int) -> list[int]:
        if slots <= 2 * tuning.SUM_BLOCK:
            return [slots]
        step = -(-slots // (tuning.MOST_STAGES * tuning.SUM_BLOCK)) * tuning.SUM_BLOCK
        return [*range(step, slots, step), slots]


def _dot(a: jax.Array, b: jax.Array, axis: int, block: int = tuning.SUM_BLOCK) -> jax.Array:
    """XLA fuses and vectorises only a short sum, so a long one goes block by block."""
    if a.shape[axis] <= 2 * block or a.shape[axis] % block:
        return _barrier((a * b).sum(axis))
    a, b = (x.reshape(*x.shape[:axis], -1, block, *x.shape[axis + 1 :]) for x in (a, b))
    return _barrier(_barrier((a * b).sum(axis + 1)).sum(axis))


def round_slots(slots: int) -> int:
    """The size of a cache for this many tokens, on which `_dot` is fast."""
    return slots if slots <= 2 * tuning.SUM_BLOCK else slots + -slots % tuning.SUM_BLOCK
