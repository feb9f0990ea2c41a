"""Multi-head attention, the default mixer. Its state is the keys and values that it has seen.

By default, a faster kernel from `kernels/` runs in place of `attend`. To run `attend` itself, as
you must after editing it, set the environment variable ARITH_JAX_PLAIN=1. The table test in
`tests/models/test_kernels.py` fails until the kernels equal it again.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.context import Context
from arith_jax.models.mixer import Convolution, SequenceMixer
from arith_jax.models.states import KeyValueCache, KeyValues
from arith_jax.models.tokens import KEY_AXIS, Bias, Heads, Mask, Weigh
from arith_jax.nn.layers import Dense, RmsNorm

MASKED = -1e30
"""The score of a hidden key. It is finite, so that a padding query, which sees none, has no NaN."""


def attend(
    queries: Heads,
    keys: Heads,
    values_HxExKxB: jax.Array,
    bias: Bias | None,
    mask: Mask,
    scale: float,
    on_weights: Callable[[jax.Array], jax.Array] | None = None,
    weigh: Weigh | None = None,
) -> jax.Array:
    """Returns softmax(scale · QKᵀ + bias) V, as HxExQxB.

    A position scheme may `weigh` the scores in place of the softmax. Dropout and hooks act through
    `on_weights`.
    """
    scores = jnp.einsum("heqb,hekb->hqkb", queries.vectors_HxExLxB, keys.vectors_HxExLxB)
    scores = scores.astype(jnp.float32) * scale
    if bias is not None:
        scores += bias(queries, keys)
    scores = jnp.where(mask(queries.tokens, keys.tokens), scores, MASKED)
    weights = jax.nn.softmax(scores, KEY_AXIS) if weigh is None else weigh(queries, keys, scores)
    weights = weights.astype(values_HxExKxB.dtype)
    if on_weights is not None:
        weights = on_weights(weights)
    return jnp.einsum("hqkb,hekb->heqb", weights, values_HxExKxB)


class Attention(SequenceMixer):
    """Lets each token attend to those that its mask shows, among these and the cached ones.

    A block has one as `self.attention`, and may make more in its `setup`. Each has the model's
    position scheme and window.

    Attributes:
        shape: The model's dimensions.
    """

    def setup(self) -> None:
        shape, style = self.shape, self.shape.style
        inner = shape.heads * shape.head_width
        self.query, self.key, self.value = (
            Dense(inner, style.init_std, style.biases) for _ in range(3)
        )
        self.output = Dense(shape.width, shape.residual_std, style.biases)
        self.query_norm, self.key_norm = (RmsNorm(style.norm_epsilon) for _ in range(2))
        self.canon_b = {name: Convolution(shape) for name in ("queries", "keys", "values")}

    def mix(
        self, x_DxLxB: jax.Array, state: KeyValueCache | None, context: Context
    ) -> tuple[jax.Array, KeyValueCache]:
        new = self.project(x_DxLxB, context)
        state = KeyValueCache(new) if state is None else state.with_tokens(new, context.slot)
        return self.read(x_DxLxB, state.joined(), context), state

    def project(self, x_DxLxB: jax.Array, context: Context) -> KeyValues:
        """Returns these tokens' keys and values, and any features that the scheme keeps of them."""
        keys = self._heads("keys", self.key(x_DxLxB), context, self.key_norm)
        values = self._heads("values", self.value(x_DxLxB), context)
        scheme = context.scheme_here()
        return KeyValues(scheme.rotate_keys(keys), values, scheme.features(x_DxLxB))

    def read(self, x_DxLxB: jax.Array, seen: KeyValues, context: Context) -> jax.Array:
        """Returns what these tokens' queries find among the keys, projected back to the stream.

        Under `context.last`, the queries of the earlier tokens are never computed.
        """
        x_DxQxB = context.trimmed(x_DxLxB)
        asking = context._replace(queries=context.queries.pick(slice(-x_DxQxB.shape[1], None)))
        read = x_DxLxB if self._convolves(context) else x_DxQxB  # Canon reads earlier queries too.
        vectors = context.trimmed(
            self._heads("queries", self.query(read), context, self.query_norm)
        )
        context, scheme = asking, asking.scheme_here()
        queries = Heads(scheme.rotate_queries(vectors), context.queries, scheme.features(x_DxQxB))
        keys = Heads(seen.keys_HxExKxB, context.keys, seen.features)
        scale = 1 / math.sqrt(self.shape.head_width) if self.shape.style.scaled_scores else 1
        bias = scheme.bias(queries, keys)
        heads_HxExQxB = context.kernel(
            queries,
            keys,
            seen.values_HxExKxB,
            bias,
            context.mask,
            scale if bias is None else scale / context.scheme.score_divisor,
            context.on_weights(str(self.name)),
            scheme.weigh(queries, keys),
        )
        heads_HxExQxB = context.hook(f"{self.name}/heads", heads_HxExQxB)
        return self.output(heads_HxExQxB.reshape(-1, *heads_HxExQxB.shape[2:]))

    def empty_state(
        self, like: jax.ShapeDtypeStruct, slots: int, batch: int, context: Context
    ) -> KeyValueCache:
        shape = self.shape
        x_Dx1x1 = jnp.zeros((*like.shape, 1, 1), like.dtype)
        vector = jax.ShapeDtypeStruct((shape.heads, shape.head_width, 1, 1), like.dtype)
        one = KeyValues(vector, vector, context.scheme_here().features(x_Dx1x1))  # type: ignore[arg-type]
        return KeyValueCache(one.blank(slots, batch))

    @nn.nowrap
    def _heads(
        self, name: str, x_DxLxB: jax.Array, context: Context, norm: RmsNorm | None = None
    ) -> jax.Array:
        """Splits a projection into heads, applies any `qk_norm` and Canon, and names the result."""
        x_HxExLxB = x_DxLxB.reshape(self.shape.heads, -1, *x_DxLxB.shape[1:])
        if norm is not None and self.shape.style.qk_norm:
            x_HxExLxB = norm(x_HxExLxB.swapaxes(0, 1)).swapaxes(0, 1)
        if self._convolves(context):
            x_HxExLxB += self.canon_b[name](x_HxExLxB, context)
        return context.hook(f"{self.name}/{name}", x_HxExLxB)

    @nn.nowrap
    def _convolves(self, context: Context) -> bool:
        return "B" in self.shape.style.canon and context.kind != "cross"


class CrossAttention(Attention):
    """Lets the decoder's tokens attend to the encoded prompt."""

    def __call__(self, x_DxLxB: jax.Array, context: Context, *more: Any) -> jax.Array:
        if context.encoded is None:
            raise ValueError("A block may call `cross` only if `context.has_encoder`.")
        seen, prompt = context.encoded
        across = context._replace(kind="cross", keys=prompt, mask=Mask())
        return self.read(x_DxLxB, seen[context.depth], across)
