"""The transformer's equations: attention, the block, and the stack from tokens to logits.

Arrays have their features first and the batch last, and `nn/shapes.py` lists the axes' letters.
`decoder.py` feeds this model from a key-value cache, and `kernels/` has faster ways to `attend`.
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.cache import KeyValues
from arith_jax.models.context import Context, Hooks, no_hooks
from arith_jax.models.tokens import Attend, Bias, Heads, Mask
from arith_jax.nn.layers import ACTIVATIONS, Dense, Embedding, TiedEmbedding, norm_of
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import PositionScheme
from arith_jax.positions.layout import Layout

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
) -> jax.Array:
    """softmax(scale · QKᵀ + bias) V, as HxExQxB. This is the definition that every kernel equals.

    `on_weights` may read or replace the attention weights, as dropout and hooks do.
    """
    scores = jnp.einsum("heqb,hekb->hqkb", queries.vectors_HxExLxB, keys.vectors_HxExLxB)
    scores = scores.astype(jnp.float32) * scale
    if bias is not None:
        scores += bias(queries, keys)
    scores = jnp.where(mask(queries.tokens, keys.tokens), scores, MASKED)
    weights = jax.nn.softmax(scores, axis=2).astype(values_HxExKxB.dtype)
    if on_weights is not None:
        weights = on_weights(weights)
    return jnp.einsum("hqkb,hekb->heqb", weights, values_HxExKxB)


class Attention(nn.Module):
    """Multi-head self-attention, over these tokens and those in the key-value cache."""

    shape: ModelShape

    def setup(self) -> None:
        shape, style = self.shape, self.shape.style
        inner = shape.heads * shape.head_width
        self.query, self.key, self.value = (
            Dense(inner, style.init_std, style.biases) for _ in range(3)
        )
        self.output = Dense(shape.width, shape.residual_std, style.biases)

    def __call__(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        keys_and_values = context.join_cache(self.project(x_DxLxB, context))
        return self.read(x_DxLxB, keys_and_values, context)

    def project(self, x_DxLxB: jax.Array, context: Context) -> KeyValues:
        """These tokens' keys and values."""
        keys, values = self._split(self.key(x_DxLxB)), self._split(self.value(x_DxLxB))
        return KeyValues(context.rotate(keys), values)

    def read(self, x_DxQxB: jax.Array, keys_and_values: KeyValues, context: Context) -> jax.Array:
        """What these tokens' queries find among the keys, projected back to the stream."""
        queries = context.rotate(self._split(self.query(x_DxQxB)))
        scale = 1 / math.sqrt(self.shape.head_width) if self.shape.style.scaled_scores else 1
        heads_HxExQxB = context.attend(queries, *keys_and_values, scale)
        heads_HxExQxB = context.hook(f"{context.attention}/heads", heads_HxExQxB)
        return self.output(heads_HxExQxB.reshape(-1, *x_DxQxB.shape[1:]))

    @nn.nowrap
    def _split(self, x_DxLxB: jax.Array) -> jax.Array:
        return x_DxLxB.reshape(self.shape.heads, -1, *x_DxLxB.shape[1:])


class CrossAttention(Attention):
    """Attention from the decoder's tokens to the encoded prompt."""

    def __call__(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        return self.read(x_DxLxB, *context.across())


class Block(nn.Module):
    """One layer: attention, cross-attention if there is an encoder, and an MLP.

    To write your own, subclass it, override `__call__` or `mlp`, and name the class in
    `model.block`. See docs/extending.md.
    """

    shape: ModelShape

    def setup(self) -> None:
        shape, style = self.shape, self.shape.style
        self.attention, self.cross = Attention(shape), CrossAttention(shape)
        self.mlp_up, self.mlp_gate = (
            Dense(shape.mlp_width, style.init_std, style.biases) for _ in range(2)
        )
        self.mlp_down = Dense(shape.width, shape.residual_std, style.biases)
        # Flax makes weights only for the modules that are called.
        self.attention_norm, self.attention_post_norm = norm_of(style), norm_of(style)
        self.cross_norm, self.cross_post_norm = norm_of(style), norm_of(style)
        self.mlp_norm, self.mlp_post_norm = norm_of(style), norm_of(style)

    def __call__(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        x = context.hook("resid_mid", self.residual("attention", x_DxLxB, context))
        if context.has_encoder:
            x = context.hook("resid_cross", self.residual("cross", x, context))
        return self.residual("mlp", x, context)

    def mlp(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        style = self.shape.style
        hidden = ACTIVATIONS[style.activation](self.mlp_up(x_DxLxB))
        if style.gated:
            hidden *= self.mlp_gate(x_DxLxB)
        if style.inner_dropout:
            hidden = context.dropout("hidden", hidden)
        return self.mlp_down(context.hook("mlp_hidden", hidden))

    def residual(self, branch: str, x: jax.Array, context: Context) -> jax.Array:
        """Adds the branch `attention`, `cross` or `mlp` to the stream, with its norms."""
        norm, post_norm = (getattr(self, f"{branch}_{name}") for name in ("norm", "post_norm"))

        def f(y: jax.Array) -> jax.Array:
            return context.dropout(branch, getattr(self, branch)(y, context))

        match self.shape.style.norm_position:
            case "before":
                return x + f(norm(x))
            case "after":
                return norm(x + f(x))
            case _:
                return post_norm(x + f(norm(x)))


class Transformer(nn.Module):
    """The weights of a decoder, and its three parts: `embed`, `stack` and `unembed`."""

    shape: ModelShape
    scheme: type[PositionScheme]
    layout: Layout
    kernel: Attend = attend
    block_class: type[Block] = Block
    hooks: Hooks = no_hooks
    remat: bool = False

    def setup(self) -> None:
        shape, style = self.shape, self.shape.style
        embedding = TiedEmbedding if style.tied_head else Embedding
        self.tokens = embedding(shape.vocabulary, shape.width, shape.dtype, style.embedding_std)
        self.positions = self.scheme(shape, self.layout)
        self.block = [self.block_class(shape) for _ in range(shape.layers)]
        self.final_norm = norm_of(style)
        self.head = Dense(shape.vocabulary, style.init_std, use_bias=False)

    def embed(self, tokens_LxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        return self.positions.embed(self.tokens(tokens_LxB), positions_LxB)

    def stack(
        self, blocks: Sequence[Block], embedded_DxLxB: jax.Array, contexts: Sequence[Context]
    ) -> jax.Array:
        """Applies a block for each context. A looped model has more contexts than blocks."""
        x = embedded_DxLxB
        for context in contexts:
            if self.shape.style.input_injection and context.depth and context.layer == 0:
                x += embedded_DxLxB
            x = context.hook("resid_pre", x)
            x = context.hook("resid_post", context.apply(blocks[context.layer], x))
        return x

    def finish(self, x_DxLxB: jax.Array) -> jax.Array:
        """What the head reads."""
        return self.final_norm(x_DxLxB)

    def unembed(self, x_DxLxB: jax.Array) -> jax.Array:
        """The logits, VxLxB."""
        if isinstance(self.tokens, TiedEmbedding):
            return self.tokens.logits(x_DxLxB * self.shape.style.head_scale)
        return self.head(x_DxLxB)
