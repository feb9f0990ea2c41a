"""The model's equations: one block, and the forward pass from tokens to logits.

Arrays have their features first and the batch last, and `nn/shapes.py` lists the axes' letters.
Tokens meet only in a block's mixer, which is `attention.py` unless the config names another.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.attention import Attention, CrossAttention, attend
from arith_jax.models.carrier import apply_block
from arith_jax.models.context import Context, Hooks, hooked, no_hooks
from arith_jax.models.loops import unless_stopped
from arith_jax.models.mixer import SequenceMixer
from arith_jax.models.tokens import Attend, Mask, Tokens
from arith_jax.nn.layers import (
    ACTIVATIONS,
    NO_DROPOUT,
    Dense,
    Dropout,
    Embedding,
    TiedEmbedding,
    identity,
    norm_of,
)
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import Kind, PositionScheme
from arith_jax.positions.layout import Layout


class _Norms(NamedTuple):
    """Holds one norm for each of a block's branches."""

    attention: Callable[[jax.Array], jax.Array] = identity
    cross: Callable[[jax.Array], jax.Array] = identity
    mlp: Callable[[jax.Array], jax.Array] = identity


class Block(nn.Module):
    """Computes one layer: the mixer, cross-attention if there is an encoder, and an MLP.

    To write your own, subclass it, override `__call__`, `mlp` or `residual`, and name the class in
    `model.block`. See docs/extending.md.

    Attributes:
        shape: The model's dimensions.
        mixer_class: What lets tokens meet. Its instance is `self.attention`, whatever its kind.
    """

    shape: ModelShape
    mixer_class: type[SequenceMixer] = Attention

    def setup(self) -> None:
        shape, style = self.shape, self.shape.style
        self.attention, self.cross = self.mixer_class(shape), CrossAttention(shape)
        self.mlp_up, self.mlp_gate = (
            Dense(shape.mlp_width, style.init_std, style.biases) for _ in range(2)
        )
        self.mlp_down = Dense(shape.width, shape.residual_std, style.biases)
        # Flax makes weights only for the modules that are called.
        self.attention_norm, self.attention_post_norm = norm_of(style), norm_of(style)
        self.cross_norm, self.cross_post_norm = norm_of(style), norm_of(style)
        self.mlp_norm, self.mlp_post_norm = norm_of(style), norm_of(style)

    def __call__(self, x: jax.Array, context: Context) -> jax.Array:
        """Returns the residual stream (DxLxB) after this layer."""
        if type(self).residual is not Block.residual:
            return self._with_own_residual(x, context)
        # With the default `norm_position`, every norm in `after` is the identity.
        (before, after), drop = self._norms(), context.dropout
        x = after.attention(x + drop("attention", self.attention(before.attention(x), context)))
        x = context.hook("resid_mid", x)
        if context.has_encoder:
            x = after.cross(x + drop("cross", self.cross(before.cross(x), context)))
            x = context.hook("resid_cross", x)
        return after.mlp(x + drop("mlp", self.mlp(before.mlp(x), context)))

    def mlp(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        """Applies the feed-forward network to each token."""
        style = self.shape.style
        hidden = ACTIVATIONS[style.activation](self.mlp_up(x_DxLxB))
        if style.gated:
            hidden *= self.mlp_gate(x_DxLxB)
        if style.inner_dropout:
            hidden = context.dropout("hidden", hidden)
        return self.mlp_down(context.hook("mlp_hidden", hidden))

    def residual(self, branch: str, x: jax.Array, context: Context) -> jax.Array:
        """Adds the branch `attention`, `cross` or `mlp` to the stream, as `__call__` does."""
        before, after = (getattr(norms, branch) for norms in self._norms())
        return after(x + context.dropout(branch, getattr(self, branch)(before(x), context)))

    def _with_own_residual(self, x: jax.Array, context: Context) -> jax.Array:
        x = context.hook("resid_mid", self.residual("attention", x, context))
        if context.has_encoder:
            x = context.hook("resid_cross", self.residual("cross", x, context))
        return self.residual("mlp", x, context)

    def _norms(self) -> tuple[_Norms, _Norms]:
        """Returns the norms on each branch's input, and those on each residual sum."""
        first = _Norms(self.attention_norm, self.cross_norm, self.mlp_norm)
        second = _Norms(self.attention_post_norm, self.cross_post_norm, self.mlp_post_norm)
        placed = {"before": (first, _Norms()), "after": (_Norms(), first), "both": (first, second)}
        return placed[self.shape.style.norm_position]


class Transformer(nn.Module):
    """Maps tokens to logits. `Decoder` adds generation, one token at a time."""

    shape: ModelShape
    scheme: type[PositionScheme]
    layout: Layout
    kernel: Attend = attend
    block_class: type[Block] = Block
    mixers: tuple[type[SequenceMixer], ...] = (Attention,)
    """The layers take these in turn."""
    hooks: Hooks = no_hooks
    remat: bool = False

    def setup(self) -> None:
        shape, style = self.shape, self.shape.style
        embedding = TiedEmbedding if style.tied_head else Embedding
        self.tokens = embedding(shape.vocabulary, shape.width, shape.dtype, style.embedding_std)
        self.positions = self.scheme(shape, self.layout)
        self.block = [self.block_class(shape, self.mixer_at(n)) for n in range(shape.layers)]
        self.final_norm = norm_of(style)
        self.head = Dense(shape.vocabulary, style.init_std, use_bias=False)

    def __call__(
        self,
        tokens_LxB: jax.Array,
        positions_LxB: jax.Array,
        last: int,
        dropout: Dropout = NO_DROPOUT,
        trim: bool = True,
    ) -> jax.Array:
        """Returns the logits (V x last x B) after the prompt's last token and each later one.

        Without `trim`, it returns those after every token.
        """
        tokens, mask = Tokens.of(tokens_LxB, positions_LxB), self.mask(len(tokens_LxB) - last)
        context = self.context("decoder", tokens, mask, dropout)
        x = dropout("embedding", self.embed(tokens_LxB, positions_LxB))
        x, _ = self.stack(self.block, x, context, last if trim else None)
        return self.unembed(x, context)

    def embed(self, tokens_LxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Returns the tokens' vectors (DxLxB), with whatever the position scheme adds."""
        return self.positions.embed(self.tokens(tokens_LxB), positions_LxB)

    def stack(
        self,
        blocks: Sequence[Block],
        embedded_DxLxB: jax.Array,
        context: Context,
        last: int | None = None,
        states: Sequence[Any] = (),
    ) -> tuple[jax.Array, tuple[Any, ...]]:
        """Applies the blocks in turn, once for each loop. Returns the stream and mixers' states.

        Without `states`, no token comes before these. The stream keeps only its `last` tokens.
        """
        x, top, new_states = embedded_DxLxB, self.shape.depth - 1, []
        for depth, state in enumerate(states or [None] * self.shape.depth):
            before, here = x, context._replace(depth=depth)
            if self.shape.style.input_injection and depth and here.layer == 0:
                x += embedded_DxLxB
            x = here.hook("resid_pre", x)
            x, state = apply_block(
                blocks[here.layer], x, state, here, last if depth == top else None
            )
            x = here.hook("resid_post", unless_stopped(before, x, self.shape, here))
            new_states.append(state)
        return x, tuple(new_states)

    def unembed(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        """Returns the logits (VxLxB) for the stream after the last block."""
        x = self.finish(x_DxLxB.astype(jnp.float32))
        if self.shape.style.inner_dropout:
            x = context.dropper("final", x)
        x = hooked(self.hooks, "final", x, context.queries)
        if isinstance(self.tokens, TiedEmbedding):
            return self.tokens.logits(x * self.shape.style.head_scale)
        return self.head(x)

    def finish(self, x_DxLxB: jax.Array) -> jax.Array:
        """Returns what the head reads."""
        return self.final_norm(x_DxLxB)

    def context(self, kind: Kind, tokens: Tokens, mask: Mask, dropout: Dropout) -> Context:
        """Returns what the first block of a stack is told, if these tokens are its whole text."""
        pieces = self.positions, self.kernel, dropout, self.hooks
        return Context(kind, 0, *pieces, mask, tokens, tokens, remat=self.remat)

    @nn.nowrap
    def mask(self, prompt: int) -> Mask:
        """Returns the decoder's mask, for a text whose first `prompt` tokens need no logits."""
        return Mask(causal=True, window=self.shape.window)

    @nn.nowrap
    def mixer_at(self, depth: int) -> type[SequenceMixer]:
        """Returns the kind of mixer that the stream meets after this many blocks."""
        return self.mixers[depth % self.shape.layers % len(self.mixers)]
