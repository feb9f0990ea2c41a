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
    """Returns the module's parameter `name`, as `module.param` does.

    If the parameter exists and has this shape, it is returned without tracing `init` again.
    """
    given: Any = module.get_variable("params", name)
    return given if getattr(given, "shape", None) == shape else module.param(name, init, shape)


def _per_feature(values_D: jax.Array, like: jax.Array) -> jax.Array:
    return spread(values_D.astype(like.dtype), like.shape)


class Dense(nn.Module):
    """Applies a linear layer to the first axis of an array.

    The kernel has the shape outputs by inputs, as in PyTorch. The number of inputs is taken from
    the array.

    Attributes:
        features: The number of outputs, which is the size of the result's first axis.
        init_std: The standard deviation of the normal distribution that initialises the kernel.
        use_bias: Whether to add a learned bias, which starts at 0.

    Example:
        >>> x = jnp.ones((4, 5, 2))  # 4 features, 5 tokens and 2 examples.
        >>> layer = extend.Dense(8)
        >>> params = layer.init(jax.random.key(0), x)
        >>> y = layer.apply(params, x)  # Its shape is (8, 5, 2).
    """

    features: int
    init_std: float = INIT_STD
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Multiplies each feature vector by the kernel, and adds the bias if there is one.

        Args:
            x: An array with the features along its first axis. It may have any further axes, or
                none.

        Returns:
            An array of the same dtype and shape as `x`, except that its first axis has the size
            `features`.
        """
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
    """Applies layer normalisation (Ba et al. 2016) to the first axis of an array.

    Each feature vector is brought to mean 0 and variance 1. Each feature is then multiplied by a
    learned scale, which starts at 1.

    Attributes:
        epsilon: A small number that is added to the variance, to avoid dividing by 0.
        use_bias: Whether to add a learned bias to each feature. The bias starts at 0.

    Example:
        >>> x = jnp.arange(24.0).reshape(4, 3, 2)  # 4 features, 3 tokens and 2 examples.
        >>> norm = extend.LayerNorm()
        >>> params = norm.init(jax.random.key(0), x)
        >>> y = norm.apply(params, x)  # y.mean(axis=0) is about 0, and y.std(axis=0) about 1.
    """

    epsilon: float = 1e-5
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Normalises each feature vector, computing in float32.

        Args:
            x: An array with the features along its first axis.

        Returns:
            The normalised array, with the shape and dtype of `x`.
        """
        scale = _weights(self, "scale", nn.initializers.ones, x.shape[:1])
        y = x.astype(jnp.float32)
        y -= y.mean(axis=0)
        y *= jax.lax.rsqrt(jnp.square(y).mean(axis=0) + self.epsilon)
        y *= _per_feature(scale, y)
        if self.use_bias:
            y += _per_feature(_weights(self, "bias", nn.initializers.zeros, x.shape[:1]), y)
        return y.astype(x.dtype)


class RmsNorm(nn.Module):
    """Applies RMS normalisation (Zhang and Sennrich 2019) to the first axis of an array.

    Each feature vector is divided by its root mean square, without being centred. Each feature is
    then multiplied by a learned scale, which starts at 1.

    Attributes:
        epsilon: A small number that is added to the mean square, to avoid dividing by 0. The
            model's own norms use `shape.style.norm_epsilon`.

    Example:
        >>> x = jnp.full((4, 3, 2), 5.0)  # 4 features, 3 tokens and 2 examples.
        >>> norm = extend.RmsNorm(epsilon=1e-5)
        >>> params = norm.init(jax.random.key(0), x)
        >>> y = norm.apply(params, x)  # Every element is about 1.
    """

    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Normalises each feature vector, computing in float32.

        Args:
            x: An array with the features along its first axis.

        Returns:
            The normalised array, with the shape and dtype of `x`.
        """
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
    """Scales the vectors along one axis to a Euclidean length of 1.

    It adds 1e-6 to each squared length, so a vector of zeros stays zero.

    Args:
        x: The array that holds the vectors.
        axis: The axis along which each vector lies.

    Returns:
        The scaled vectors, in the shape of `x`.

    Example:
        >>> y = extend.unit_length(jnp.array([3.0, 4.0]), axis=0)  # About [0.6, 0.8].
    """
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis, keepdims=True) + 1e-6)


def sum_over_later_keys(x_HxQxKxB: jax.Array) -> jax.Array:
    """Sums, for each query and key, the terms of all the keys that come after that key.

    A position scheme uses it to accumulate a quantity over the tokens from a key up to its query.
    For that, first multiply the terms by `site.visible_QxKxB`, so that the keys after the query add
    nothing.

    Args:
        x_HxQxKxB: One term for each head, query, key and example, with the axes in that order.

    Returns:
        An array of the same shape, in which key k has the sum of the terms of keys k + 1, k + 2 and
        so on. The last key has 0.

    Example:
        >>> terms = jnp.array([1.0, 2.0, 4.0]).reshape(1, 1, 3, 1)
        >>> sums = extend.sum_over_later_keys(terms).ravel()  # [6, 4, 0]
    """
    later = jnp.pad(x_HxQxKxB[:, :, 1:], ((0, 0), (0, 0), (0, 1), (0, 0)))
    return jax.lax.cumsum(later, axis=2, reverse=True)


def convolve(
    taps: jax.Array, x: jax.Array, before: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """Convolves each feature causally along the tokens, which are the last axis but one.

    Args:
        taps: The convolution's weights. The first axis runs over the tokens that one output reads,
            oldest first, and the other axes are the features.
        x: The input, whose axes are the features, then the tokens (L) and the batch (B).
        before: The `len(taps) - 1` tokens that precede `x`. Default: zeros.

    Returns:
        The convolved array, and the last `len(taps) - 1` tokens of the input so far. Pass those as
        `before` to continue with the tokens that follow `x`.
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
    """Draws a convolution's initial weights, with the standard deviation of PyTorch's `Conv1d`."""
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
    """Looks up embeddings by multiplying the table with one-hot vectors.

    For a small table, that is faster than a gather and the scatter in its gradient.
    """
    one_hot = jax.nn.one_hot(ids.reshape(-1), table_DxV.shape[1], axis=0)
    return jnp.matmul(table_DxV, one_hot, precision="highest")


class Embedding(nn.Module):
    """Looks up a learned vector for each id.

    An id outside the table gets a vector of zeros. That includes `NO_TOKEN`, which marks padding.

    Attributes:
        entries: The number of vectors in the table. The ids 0 to `entries - 1` have one each.
        features: The size of each vector.
        dtype: The name of the result's dtype, such as "float32". To match the model, pass
            `shape.dtype`.
        init_std: The standard deviation of the normal distribution that initialises the table.

    Example:
        >>> ids = jnp.array([[3], [extend.NO_TOKEN]])  # 2 tokens of 1 example.
        >>> table = extend.Embedding(entries=10, features=4, dtype="float32")
        >>> params = table.init(jax.random.key(0), ids)
        >>> vectors = table.apply(params, ids)  # Its shape is (4, 2, 1), and vectors[:, 1] is 0.
    """

    entries: int
    features: int
    dtype: str
    init_std: float = INIT_STD

    @nn.compact
    def __call__(self, ids: jax.Array) -> jax.Array:
        """Returns the vector of each id.

        Args:
            ids: An array of integers, of any shape.

        Returns:
            An array of the shape `(features, *ids.shape)`.
        """
        init = nn.initializers.normal(self.init_std)
        table = _weights(self, "table", init, (self.features, self.entries))
        if self.entries <= tuning.MAX_ONE_HOT:
            vectors = _by_one_hot(table, ids)
        else:
            columns = jnp.asarray(table).at[:, ids.reshape(-1)]
            vectors = columns.get(mode="fill", fill_value=0, wrap_negative_indices=False)
        return vectors.reshape(self.features, *ids.shape).astype(self.dtype)


class TiedEmbedding(nn.Module):
    """Embeds tokens and computes logits with one shared table.

    The table is entries by features, like the kernel of a `Dense` head. That is the transpose of
    the table of `Embedding`.
    """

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
    """Applies dropout, with masks that come from a hash and not from a random generator.

    The hash takes the example's seed, the element's index and the site, which is a name for the
    place in the model. JAX's generators would take a third of a training step on a CPU. Hashed
    masks also do not depend on how the batch is split between devices.
    """

    rate: float = struct.field(pytree_node=False, default=0.0)
    seeds_B: jax.Array | None = None
    threshold: jax.Array | None = None
    """The dropout rate times 2**32, as an array, so that runs with different rates can share one
    compiled program. If set, it replaces `rate`, except that a `rate` of 0 still turns dropout
    off."""

    @staticmethod
    def threshold_of(rate: float) -> np.uint32:
        return np.uint32(rate * 2**32)

    def keep(self, site: str, shape: tuple[int, ...]) -> jax.Array:
        """Returns True for the elements to keep, in an array of `shape` plus a last batch axis."""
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
    """Hashes 32-bit integers with Chris Wellons's public-domain `lowbias32`."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * jnp.uint32(0x846CA68B)
    return x ^ (x >> 16)
