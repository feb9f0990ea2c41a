"""The base class of the attention kernels, and the arguments that they all take."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.models.attention import MASKED
from arith_jax.models.tokens import Bias, Heads, Mask, Weigh
from arith_jax.runtime.backend import cpu_barrier


class Operands(NamedTuple):
    """Holds the arguments of `attend`, as one value that a kernel can cut into pieces."""

    queries: Heads
    keys: Heads
    values: jax.Array
    bias: Bias | None
    mask: Mask
    scale: float
    on_weights: Callable[[jax.Array], jax.Array] | None = None
    weigh: Weigh | None = None

    @property
    def query_count(self) -> int:
        return len(self.queries.tokens.indices_L)

    @property
    def key_count(self) -> int:
        return len(self.keys.tokens.indices_L)

    def scores(self, products_HxQxKxB: jax.Array) -> jax.Array:
        """Returns what goes into the softmax, given the dot products of queries and keys."""
        scores = products_HxQxKxB.astype(jnp.float32) * self.scale
        if self.bias is not None:
            # Without the barrier, XLA looks the bias up again for every example.
            scores += cpu_barrier(self.bias(self.queries, self.keys))
        return jnp.where(self.mask(self.queries.tokens, self.keys.tokens), scores, MASKED)

    def weights(self, scores_HxQxKxB: jax.Array) -> jax.Array:
        """Returns the attention weights, after any dropout and hook."""
        if self.weigh is None:
            weights = jax.nn.softmax(scores_HxQxKxB, axis=2)
        else:
            weights = self.weigh(self.queries, self.keys, scores_HxQxKxB)
        weights = weights.astype(self.values.dtype)
        return weights if self.on_weights is None else self.on_weights(weights)


class Kernel(abc.ABC):
    """Computes the result of `attention.attend` from the same arguments, by a faster method."""

    def __call__(self, *arguments: Any) -> jax.Array:
        return self.attend(Operands(*arguments))

    @abc.abstractmethod
    def attend(self, operands: Operands) -> jax.Array: ...
