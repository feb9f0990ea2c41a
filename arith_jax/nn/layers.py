"""Layers on arrays with features first and the batch last.

Flax's own layers put features last. With the batch contiguous instead, every normalisation,
softmax and small attention product runs across examples in full vector registers.
"""

import functools
import math
import zlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct

from arith_jax.nn.arranged import spread, sum_of_shifts
from arith_jax.nn.shapes import INIT_STD, Style
from arith_jax.runtime import tuning
from arith_jax.runtime.backend import cpu_barrier


def _weights(module: nn.Module, name: str, init: Callable[..., Any], shape: tuple[int, ...]) -> Any:
    """Returns `module.param`, but does not trace `init` again where the weights have its shape."""
    given: Any = module.get_variable("params", name)
    return given if getattr(given, "shape", None) == shape else module.param(name, init, shape)


def _per_feature(values_D: jax.Array, like: jax.Array) -> jax.Array:
    return spread(values_D.astype(like.dtype), like.shape)


class Dense(nn.Module):
    """Applies a linear layer to the first axis. Its kernel is outputs by inputs, as in PyTorch.

    Attributes:
        features: The size of the result's first axis.
        init_std: The standard deviation of the kernel's first values.
        use_bias: Whether to add a learned bias, which starts at 0.
    """

    features: int
    init_std: float = INIT_STD
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = x.shape[0]
        init = nn.initializers.normal(self.init_std)
        kernel = _weights(self, "kernel", init, (self.features, inputs))
        if x.ndim == 1:  # One token of one example, in a recurrent mixer's step.
            y = x @ kernel.astype(x.dtype).T
        else:
            y = kernel.astype(x.dtype) @ x.reshape(inputs, -1)
        if self.use_bias:
            y += _per_feature(_weights(self, "bias", nn.initializers.zeros, (self.features,)), y)
        return y.reshape(self.features, *x.shape[1:])


class LayerNorm(nn.Module):
    """Centres and rescales the first axis (Ba et al. 2016)."""

    epsilon: float = 1e-5
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = _weights(self, "scale", nn.initializers.ones, x.shape[:1])
        y = x.astype(jnp.float32)
        y -= y.mean(axis=0)
        y *= jax.lax.rsqrt(jnp.square(y).mean(axis=0) + self.epsilon)
        y *= _per_feature(scale, y)
        if self.use_bias:
            y += _per_feature(_weights(self, "bias", nn.initializers.zeros, x.shape[:1]), y)
        return y.astype(x.dtype)


class RmsNorm(nn.Module):
    """Rescales the first axis without centring it (Zhang and Sennrich 2019)."""

    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = _weights(self, "scale", nn.initializers.ones, x.shape[:1])
        y = x.astype(jnp.float32)
        y *= jax.lax.rsqrt(jnp.square(y).mean(axis=0) + self.epsilon)
        return (y * _per_feature(scale, y)).astype(x.dtype)


def norm_of(style: Style) -> Callable[[jax.Array], jax.Array]:
    """Returns a new norm of the kind that `model.norm` names."""
    match style.norm:
        case "layer":
            return LayerNorm(style.norm_epsilon, style.biases)
        case "rms":
            return RmsNorm(style.norm_epsilon)
        case _:
            return identity


def identity(x: jax.Array) -> jax.Array:
    return x


def unit_length(x: jax.Array, axis: int) -> jax.Array:
    """Scales the vectors along this axis to length 1. Zeros stay zeros."""
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis, keepdims=True) + 1e-6)


def sum_over_later_keys(x_HxQxKxB: jax.Array) -> jax.Array:
    """Returns for each key the sum of the terms of all keys after it."""
    later = jnp.pad(x_HxQxKxB[:, :, 1:], ((0, 0), (0, 0), (0, 1), (0, 0)))
    return jax.lax.cumsum(later, axis=2, reverse=True)


def convolve(
    taps: jax.Array, x: jax.Array, before: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """Convolves each feature causally along the tokens, which are the last axis but one.

    Args:
        taps: For each token that is read, from the oldest, a weight for each feature.
        x: The features, and then the axes L and B.
        before: The tokens that precede `x`, one fewer than the taps. Default: zeros.

    Returns:
        The result, and the tokens that precede whatever follows `x`.
    """
    *features, count, batch = x.shape
    if before is None:
        before = jnp.zeros((*features, len(taps) - 1, batch), x.dtype)
    # With each feature's tokens in one row, a token's neighbour lies `batch` places further on.
    rows = (y.reshape(math.prod(features), -1) for y in (before, x))
    whole = jnp.concatenate(list(rows), axis=1)
    y = sum_of_shifts(taps.astype(x.dtype).reshape(len(taps), -1), whole, batch)
    return y.reshape(x.shape), whole[:, count * batch :].reshape(before.shape)


def first_taps(key: jax.Array, shape: tuple[int, ...], dtype: Any = float) -> jax.Array:
    """Draws a convolution's weights, with the deviation that PyTorch's `Conv1d` gives them."""
    return nn.initializers.normal((3 * shape[0]) ** -0.5)(key, shape, dtype)


def gelu(x: jax.Array) -> jax.Array:
    """Computes GELU's tanh form, with its constants gathered to save two products."""
    slope = math.sqrt(2 / math.pi)
    half = 0.5 * x
    return half + half * jnp.tanh(x * (slope + 0.044715 * slope * x * x))


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": gelu,
    "exact_gelu": functools.partial(jax.nn.gelu, approximate=False),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
}


def _by_one_hot(table_DxV: jax.Array, ids: jax.Array) -> jax.Array:
    """Looks ids up by a product, which for a small table beats a gather and a scatter."""
    one_hot = jax.nn.one_hot(ids.reshape(-1), table_DxV.shape[1], axis=0)
    return jnp.matmul(table_DxV, one_hot, precision="highest")


class Embedding(nn.Module):
    """Looks up a learned vector for each id. Ids outside the table, such as padding, get zeros."""

    entries: int
    features: int
    dtype: str
    init_std: float = INIT_STD

    @nn.compact
    def __call__(self, ids: jax.Array) -> jax.Array:
        init = nn.initializers.normal(self.init_std)
        table = _weights(self, "table", init, (self.features, self.entries))
        if self.entries <= tuning.MAX_ONE_HOT:
            vectors = _by_one_hot(table, ids)
        else:
            columns = jnp.asarray(table).at[:, ids.reshape(-1)]
            vectors = columns.get(mode="fill", fill_value=0, wrap_negative_indices=False)
        return vectors.reshape(self.features, *ids.shape).astype(self.dtype)


class TiedEmbedding(nn.Module):
    """Serves as `Embedding` and as the head, so it has a kernel's layout."""

    entries: int
    features: int
    dtype: str
    init_std: float = INIT_STD

    def setup(self) -> None:
        init = nn.initializers.normal(self.init_std)
        self.rows = jnp.asarray(_weights(self, "rows", init, (self.entries, self.features)))

    def __call__(self, ids: jax.Array) -> jax.Array:
        if self.entries <= tuning.MAX_ONE_HOT:
            return _by_one_hot(self.rows.T, ids).reshape(-1, *ids.shape).astype(self.dtype)
        vectors = self.rows.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)
        return jnp.moveaxis(vectors, -1, 0).astype(self.dtype)

    def logits(self, x: jax.Array) -> jax.Array:
        return (self.rows @ x.reshape(self.features, -1)).reshape(self.entries, *x.shape[1:])


class Dropout(struct.PyTreeNode):
    """Applies dropout by a hash of the example's seed, the site's name and the element's index.

    JAX's generators would take a third of a training step on a CPU. These masks also do not
    depend on how the batch is split between devices.
    """

    rate: float = struct.field(pytree_node=False, default=0.0)
    seeds_B: jax.Array | None = None
    threshold: jax.Array | None = None
    """Takes the place of `rate`, where runs with different rates share a program."""

    @staticmethod
    def threshold_of(rate: float) -> np.uint32:
        return np.uint32(rate * 2**32)

    def keep(self, site: str, shape: tuple[int, ...]) -> jax.Array:
        """Returns a mask of `shape` for each example, with the batch last."""
        assert self.seeds_B is not None
        seeds_B = mix_bits(self.seeds_B ^ jnp.uint32(zlib.crc32(site.encode())))
        index = jnp.uint32(0)
        for axis, size in enumerate(shape):
            along_axis = jax.lax.broadcasted_iota(jnp.uint32, (*shape, 1), axis)
            index = index * jnp.uint32(size) + along_axis
        bits = mix_bits(index * jnp.uint32(0x9E3779B9) + seeds_B)
        return bits >= (self.threshold_of(self.rate) if self.threshold is None else self.threshold)

    def __call__(self, site: str, x: jax.Array) -> jax.Array:
        if self.rate == 0:
            return x
        rate = self.rate if self.threshold is None else self.threshold / 2.0**32
        scale = jnp.where(self.keep(site, x.shape[:-1]), 1 / (1 - rate), 0).astype(x.dtype)
        # Without the barrier, XLA hashes again inside every operation that reads the result.
        return x * cpu_barrier(scale)


NO_DROPOUT = Dropout()


def mix_bits(x: jax.Array) -> jax.Array:
    """Chris Wellons's public-domain `lowbias32` integer hash."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * jnp.uint32(0x846CA68B)
    return x ^ (x >> 16)
