"""Multi-head attention, the default mixer. Its state is the keys and values that it has seen.

By default, a faster kernel from `kernels/` runs in place of `attend`. To run `attend` itself, as
you must after editing it, set the environment variable ARITH_JAX_PLAIN=1. After such an edit,
`tests/models/test_kernels.py` fails until the kernels give the same results as `attend` again.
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
"""The attention score of a key that the mask hides. It is finite, so that the softmax gives no NaN
for a padding query, which sees no key at all."""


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
    """Returns softmax(scale · QKᵀ + bias) V, as HxExQxB. Keys that `mask` hides are left out.

    If `weigh` is given, it replaces the softmax, as some position schemes require. If `on_weights`
    is given, it transforms the attention weights, which is how dropout and hooks act on them.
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
    """Applies multi-head self-attention, which is the default mixer.

    Each token attends to the tokens that the context's mask lets it see. During generation, those
    include the earlier tokens, whose keys and values this mixer caches.

    A block's main mixer is `self.attention`. To add a further attention, make it in the block's
    `setup`, and call it at most once with the stream (DxLxB) and the `Context`. The result is DxLxB
    too. Every attention has the model's heads, position scheme and window.

    Attributes:
        shape: The model's dimensions. In a block, pass `self.shape`.

    Example:
        >>> class AttendsTwice(extend.Block):
        ...     def setup(self):
        ...         super().setup()
        ...         self.early, self.early_norm = extend.Attention(self.shape), extend.LayerNorm()
        ...
        ...     def __call__(self, x, context):
        ...         x = x + self.early(self.early_norm(x), context)
        ...         return super().__call__(x, context)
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
        """Returns the tokens' keys and values, and any features that the position scheme caches."""
        keys = self._heads("keys", self.key(x_DxLxB), context, self.key_norm)
        values = self._heads("values", self.value(x_DxLxB), context)
        scheme = context.scheme_here()
        return KeyValues(scheme.rotate_keys(keys), values, scheme.features(x_DxLxB))

    def read(self, x_DxLxB: jax.Array, seen: KeyValues, context: Context) -> jax.Array:
        """Attends from the tokens of `x_DxLxB` to the keys and values in `seen`.

        Returns the heads' outputs, projected back to the model's width. If `context.last` is set,
        only that many tokens at the end attend and get an output.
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
        """Splits a projection into heads, and applies any `qk_norm` and Canon layer B.

        The result passes through the hook for `name`, which is "queries", "keys" or "values".
        """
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
