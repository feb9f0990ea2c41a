"""The model's equations: one block, and the forward pass from tokens to logits.

Arrays have their features first and the batch last, and `nn/shapes.py` lists the axes' letters.
Tokens meet only in a block's mixers: `attention.py`, and the other kinds in `mixer.py`.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.attention import Attention, CrossAttention, attend
from arith_jax.models.census import MixerCall
from arith_jax.models.context import Context, Hooks, hooked, no_hooks
from arith_jax.models.mixer import STATE, Convolution, SequenceMixer
from arith_jax.models.tokens import Attend, Mask, Tokens
from arith_jax.nn.layers import (
    ACTIVATIONS,
    NO_DROPOUT,
    Dense,
    Dropout,
    Embedding,
    TiedEmbedding,
    identity,
    mix_bits,
    norm_of,
)
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import Kind, Locator, PositionScheme
from arith_jax.positions.layout import Layout
from arith_jax.runtime.keys import key_of

_Norm = Callable[[jax.Array], jax.Array]
_CANON_BEFORE = {"attention": "a", "mlp": "c"}


class Block(nn.Module):
    """Computes one layer: the mixer, cross-attention if there is an encoder, and an MLP.

    To write your own, subclass it, override `__call__`, `mlp` or `residual`, and name the class in
    `model.block`. Its `setup` may make further mixers. Tokens may exchange information only through
    mixers, because generation passes a block one token at a time. See docs/extending.md.

    A block maps the residual stream to a new one. The stream is DxLxB, which is the model's width
    by tokens by examples. The block's three branches are `attention`, `cross` and `mlp`, and their
    norms are `attention_norm`, `cross_norm` and `mlp_norm`.

    Attributes:
        shape: The model's dimensions, such as `width`, `heads` and `head_width`.
        mixer_class: The class of the main mixer, which `model.mixer` chooses. Its instance is
            `self.attention`, even if it is a recurrence.

    Example:
        >>> class Scaled(extend.Block):  # In my_pieces.py, this is model.block="my_pieces:Scaled".
        ...     def setup(self):
        ...         super().setup()
        ...         self.gain = self.param("gain", nn.initializers.ones, (self.shape.width,))
        ...
        ...     def mlp(self, x, context):
        ...         return self.gain[:, None, None].astype(x.dtype) * super().mlp(x, context)
    """

    shape: ModelShape
    mixer_class: type[SequenceMixer] = Attention

    def setup(self) -> None:
        """Makes the block's mixers, MLP and norms. An override should call `super().setup()`."""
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
        if style.canon:
            self.canon = {place: Convolution(shape) for place in ("a", "c", "d", "d_gate")}

    def __call__(self, x: jax.Array, context: Context) -> jax.Array:
        """Applies the layer to the residual stream.

        Args:
            x: The residual stream (DxLxB) before this layer.
            context: The description of this application of the block. If its `has_encoder` is true,
                an override should also apply the `cross` branch.

        Returns:
            The residual stream (DxLxB) after this layer.
        """
        x = context.hook("resid_mid", self.residual("attention", x, context))
        if context.has_encoder:
            x = context.hook("resid_cross", self.residual("cross", x, context))
        return self.residual("mlp", x, context)

    def residual(self, branch: str, x: jax.Array, context: Context) -> jax.Array:
        """Applies one branch of the block, and adds its output to the residual stream.

        By default, that is x + branch(norm(x)), with dropout on the branch's output in training.
        `model.norm_position` can move the norm to after the sum, or put one in both places. The
        Canon layers A and C, if `model.canon` has them, act on the input of `attention` and `mlp`.

        Args:
            branch: The branch's name, which is "attention", "cross" or "mlp".
            x: The residual stream (DxLxB).
            context: The `Context` that the block was given.

        Returns:
            The new residual stream (DxLxB).
        """
        before, after = self._norms(branch)
        normed = self._with_canon(_CANON_BEFORE.get(branch), before(x), context)
        y = context.trimmed(getattr(self, branch)(normed, context))
        return after(context.trimmed(x) + context.dropout(branch, y))

    def mlp(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        """Applies the feed-forward network to each token.

        Args:
            x_DxLxB: The branch's input, after any norm. In the top layer, it may hold only the last
                tokens of the text, which are those that need logits.
            context: The `Context` that the block was given.

        Returns:
            The branch's output (DxLxB), which `residual` adds to the stream.
        """
        style = self.shape.style
        hidden = ACTIVATIONS[style.activation](self._with_canon("d", self.mlp_up(x_DxLxB), context))
        if style.gated:
            hidden *= self._with_canon("d_gate", self.mlp_gate(x_DxLxB), context)
        if style.inner_dropout:
            hidden = context.dropout("hidden", hidden)
        return self.mlp_down(context.hook("mlp_hidden", hidden))

    @nn.nowrap
    def _with_canon(self, place: str | None, x: jax.Array, context: Context) -> jax.Array:
        """Applies the Canon layer at `place`, if `model.canon` has that place's letter.

        A Canon layer adds to `x` its causal convolution over four tokens.
        """
        wanted = place and place[0].upper() in self.shape.style.canon
        return x + self.canon[place](x, context) if place and wanted else x

    @nn.nowrap
    def _norms(self, branch: str) -> tuple[_Norm, _Norm]:
        """Returns the norm on a branch's input, and the norm on its residual sum."""
        first, second = getattr(self, f"{branch}_norm"), getattr(self, f"{branch}_post_norm")
        placed = {"before": (first, identity), "after": (identity, first), "both": (first, second)}
        return placed[self.shape.style.norm_position]


class Transformer(nn.Module):
    """Maps tokens to logits. `Decoder` adds generation, one token at a time."""

    shape: ModelShape
    scheme: type[PositionScheme]
    layout: Layout
    kernel: Attend = attend
    block_class: type[Block] = Block
    mixers: tuple[type[SequenceMixer], ...] = (Attention,)
    """The classes of the layers' main mixers. Layer n takes entry n mod the number of entries."""
    hooks: Hooks = no_hooks
    remat: bool = False
    """Whether the gradient computes each block's activations again, in place of storing them."""
    census: Sequence[MixerCall] = ()
    """The mixers that the decoder's blocks call, which `census.py` has found."""

    def setup(self) -> None:
        shape, style = self.shape, self.shape.style
        embedding = TiedEmbedding if style.tied_head else Embedding
        self.tokens = embedding(shape.vocabulary, shape.width, shape.dtype, style.embedding_std)
        self.positions = self.scheme(shape, self.layout)
        self.block = [
            self.block_class(shape, self.mixers[n % len(self.mixers)]) for n in range(shape.layers)
        ]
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
        """Returns the logits (V x last x B) after each of the last `last` tokens.

        Those tokens are the prompt's last token and each later one. If `trim` is false, it returns
        the logits after every token.
        """
        tokens, mask = Tokens.of(tokens_LxB, positions_LxB), self.mask(len(tokens_LxB) - last)
        context = self.context("decoder", tokens, mask, dropout)
        x = dropout("embedding", self.embed(tokens_LxB, positions_LxB))
        x, _ = self.stack(self.block, x, context, last if trim else None)
        return self.unembed(x, context)

    @nn.nowrap
    def inputs(
        self, prompts_PxB: Any, targets_TxB: Any, seeds_B: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array, int]:
        """Returns the arguments of `__call__` that give the logits for these targets.

        Training gives each example a seed, for the position schemes that draw ids at random.
        """
        tokens_LxB = self.layout.text(prompts_PxB, targets_TxB)
        return tokens_LxB, self.position_ids(prompts_PxB, tokens_LxB, seeds_B), len(targets_TxB)

    @nn.nowrap
    def position_ids(
        self, prompts_PxB: Any, tokens_LxB: Any, seeds_B: jax.Array | None = None
    ) -> jax.Array:
        """Returns the scheme's ids for the tokens of texts that have these prompts."""
        locator = self.locator()

        def locate(prompt_P: jax.Array, tokens_L: jax.Array, seed: jax.Array | None) -> jax.Array:
            key = None if seed is None else key_of(seed)
            return locator.locate(locator.begin(prompt_P, key), tokens_L)[1]

        return jax.vmap(locate, in_axes=-1, out_axes=-1)(prompts_PxB, tokens_LxB, seeds_B)

    @nn.nowrap
    def locator(self) -> Locator:
        """Returns the position scheme's `Locator`, which assigns each token its position id."""
        return self.scheme(self.shape, self.layout, parent=None).locator()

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

        `states` has a Flax collection of mixer states for each application of a block. If it is
        empty, these tokens are the start of the text. If `last` is given, the stream that is
        returned has only that many tokens, from the end.
        """
        x, top, new_states = embedded_DxLxB, self.shape.depth - 1, []
        for depth, state in enumerate(states or [None] * self.shape.depth):
            before, here = x, context._replace(depth=depth)
            if self.shape.style.input_injection and depth and here.layer == 0:
                x += embedded_DxLxB
            x = here.hook("resid_pre", x)
            kept = last if depth == top and last != x.shape[1] else None
            here = here._replace(last=kept if self.trims else None)
            x, state = self._apply(blocks[here.layer], x, state, here)
            x = here.hook(
                "resid_post", _unless_stopped(before, x[:, -(kept or 0) :], self.shape, here)
            )
            new_states.append(state)
        return x, tuple(new_states)

    @property
    def trims(self) -> bool:
        """Tells whether the top block can skip the tokens that need no logits, from `attention` on.

        It can if the block overrides neither `__call__` nor `residual`, and calls no mixer after
        `attention`, since such a mixer would need the skipped tokens.
        """
        own, top = self.block_class, [x for x in self.census if x.depth == self.shape.depth - 1]
        standard = own.__call__ is Block.__call__ and own.residual is Block.residual
        return standard and all(call.path[0] == "attention" for call in top[-1:])

    @nn.nowrap
    def _apply(
        self, block: Block, x: jax.Array, state: Any, context: Context
    ) -> tuple[jax.Array, Any]:
        """Applies one block, and returns its output and its mixers' new states.

        If `state` is None, the mixers store nothing, and the new states are None too.
        """
        if state is None and not self.remat:
            return block(x, context), None
        unbound, weights = block.unbind()
        if state is not None:
            x, changed = unbound.apply({**weights, STATE: state}, x, context, mutable=STATE)
            return x, changed[STATE]
        scheme, scheme_weights = context.scheme.unbind()  # Flax lets no bound module into `remat`.

        def forward(x: jax.Array) -> jax.Array:
            return unbound.bind(weights)(x, context._replace(scheme=scheme.bind(scheme_weights)))

        return jax.checkpoint(forward)(x), None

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
        """Applies the final norm."""
        return self.final_norm(x_DxLxB)

    def context(self, kind: Kind, tokens: Tokens, mask: Mask, dropout: Dropout) -> Context:
        """Returns the `Context` of a stack's first block, for tokens that attend to one another."""
        pieces = self.positions, self.kernel, dropout, self.hooks
        return Context(kind, 0, *pieces, mask, tokens, tokens)

    @nn.nowrap
    def mask(self, prompt: int) -> Mask:
        """Returns the decoder's attention mask, which is causal and has the model's window.

        `prompt` is the number of tokens before the prompt's last one. Only a subclass that reads
        those tokens in both directions needs it.
        """
        return Mask(causal=True, window=self.shape.window)


def _unless_stopped(
    before_DxLxB: jax.Array, after_DxLxB: jax.Array, shape: ModelShape, context: Context
) -> jax.Array:
    """Returns the stream after a block, but undoes the block for examples whose loops are over.

    In training, a share `random_loops` of the examples gets a random number of loops from 1 to
    `loops`, as in the progressive loss of McLeish et al. 2024. Outside training, every example gets
    all the loops.
    """
    style, seeds_B = shape.style, context.dropper.seeds_B
    if not style.random_loops or seeds_B is None or context.depth < shape.layers:
        return after_DxLxB
    bits_B = mix_bits(seeds_B ^ jnp.uint32(zlib.crc32(b"loops")))
    # Under this share of the draws, an example stops before the present loop.
    stopped = style.random_loops * (context.depth // shape.layers) / style.loops
    goes_on_B = bits_B >= jnp.uint32(stopped * 2**32)
    return jnp.where(goes_on_B, after_DxLxB, before_DxLxB[:, -after_DxLxB.shape[1] :])
