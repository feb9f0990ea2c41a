"""Two ways to do attention's two products. Each keeps keys and values in its own layout.

Both take and give arrays with the batch last, so the equations in `attention` are written once.
"""

import abc

import jax
import jax.numpy as jnp

KEY_AXIS = 2
_barrier = jax.lax.optimization_barrier


class Kernel(abc.ABC):
    """A stored array keeps its keys along `KEY_AXIS`."""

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


class Matmul(Kernel):
    """Batched matrix products: the plain way, for accelerators and long sequences."""

    def store(self, x_HxExKxB: jax.Array) -> jax.Array:
        return jnp.einsum("hekb->bhke", x_HxExKxB)

    def load(self, stored: jax.Array) -> jax.Array:
        return jnp.einsum("bhke->hekb", stored)

    def compare(self, queries_HxExQxB: jax.Array, keys: jax.Array) -> jax.Array:
        return jnp.einsum("heqb,bhke->hqkb", queries_HxExQxB, keys)

    def mix(self, weights_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.einsum("hqkb,bhke->heqb", weights_HxQxKxB, values)


class Lanes(Kernel):
    """Multiply-and-add across the batch, for a CPU, where tiny matrix products are slow.

    The barriers keep each product a loop of its own. Fused with its neighbours, it would compute
    their values afresh for every term of the sum.
    """

    def store(self, x_HxExKxB: jax.Array) -> jax.Array:
        return x_HxExKxB

    def load(self, stored: jax.Array) -> jax.Array:
        return stored

    def compare(self, queries_HxExQxB: jax.Array, keys: jax.Array) -> jax.Array:
        terms_HxExQxKxB = _barrier(queries_HxExQxB)[:, :, :, None] * _barrier(keys)[:, :, None]
        return _barrier(terms_HxExQxKxB.sum(axis=1))

    def mix(self, weights_HxQxKxB: jax.Array, values: jax.Array) -> jax.Array:
        terms_HxExQxKxB = _barrier(weights_HxQxKxB)[:, None] * _barrier(values)[:, :, None]
        return _barrier(terms_HxExQxKxB.sum(axis=3))
