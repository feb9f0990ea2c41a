"""The decoder-only transformer."""

from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.block import Block
from arith_jax.models.cache import Cache, write
from arith_jax.models.kernels import Kernel, round_slots
from arith_jax.models.reading import Tokens
from arith_jax.nn.layers import NO_DROPOUT, Dense, Dropout, Embedding, TiedEmbedding, norm_of
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import Locator, PositionScheme
from arith_jax.positions.layout import Layout
from arith_jax.types import NO_TOKEN


class Decoder(nn.Module):
    shape: ModelShape
    scheme: type[PositionScheme]
    layout: Layout
    kernel: Kernel

    causal_prompt: ClassVar[bool] = True
    """Whether prompts that share a prefix share its keys and values."""

    def setup(self) -> None:
        shape = self.shape
        embedding = TiedEmbedding if shape.style.tied_head else Embedding
        self.tokens = embedding(shape.vocabulary, shape.width, shape.dtype)
        self.positions = self.scheme(shape, self.layout)
        self.block = [Block(shape, self.kernel, "decoder", i) for i in range(shape.layers)]
        self.final_norm = norm_of(shape.style)
        self.head = Dense(shape.vocabulary, use_bias=False)

    @nn.nowrap
    def locator(self) -> Locator:
        return self.scheme(self.shape, self.layout, parent=None).locator()

    @nn.nowrap
    def empty_cache(self, slots: int, batch: int) -> Cache:
        return Cache.empty(self.shape, self.kernel, slots, batch)

    @nn.nowrap
    def cache_bytes(self, prompt: int, budget: int) -> int:
        """Of one rollout's keys and values."""
        shape, slots = self.shape, prompt + budget
        if shape.window:
            slots = min(slots, shape.window + (0 if self.causal_prompt else prompt))
        return (
            2
            * shape.layers
            * shape.heads
            * shape.head_width
            * slots
            * jnp.dtype(shape.dtype).itemsize
        )

    @nn.nowrap
    def decoder_positions(self, positions: jax.Array, at_prompts_end: jax.Array) -> jax.Array:
        """The ids that the decoder reads, given the locator's."""
        return positions

    def __call__(
        self,
        tokens_LxB: jax.Array,
        positions_LxB: jax.Array,
        last: int,
        dropout: Dropout = NO_DROPOUT,
    ) -> jax.Array:
        """The full pass: logits (V x last x B) after the prompt's last token and each later one."""
        cache = self._opened(self.empty_cache(*tokens_LxB.shape), len(tokens_LxB) - last)
        return self.extend(cache, tokens_LxB, positions_LxB, last, dropout)[0]

    def start(self, prompts_PxB: jax.Array, positions_PxB: jax.Array, budget: int) -> Cache:
        """A cache that is ready for the prompt's last token, and `budget - 1` more."""
        (length, batch), window = prompts_PxB.shape, self.shape.window
        if not 0 < window < length + budget - 1:
            cache = self._opened(
                self.empty_cache(round_slots(length + budget - 1), batch), length - 1
            )
            return self.extend(cache, prompts_PxB[:-1], positions_PxB[:-1])[1]

        # Each layer reaches less than a window back, so earlier tokens cannot matter.
        slots = min(self.shape.layers, -(-length // window)) * window
        tokens, positions = (
            jnp.pad(x[:-1], ((slots, 0), (0, 0)), constant_values=blank)[-slots:]
            for x, blank in ((prompts_PxB, NO_TOKEN), (positions_PxB, 0))
        )
        cache = self.extend(self.empty_cache(slots, batch), tokens, positions)[1]
        prompt = Tokens(jnp.arange(length), positions_PxB, prompts_PxB != NO_TOKEN)
        return cache.as_ring(window).replace(out_of_positions_B=self._beyond_capacity(prompt))

    def start_shared(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, budget: int, shared: int
    ) -> Cache:
        """`start`, for prompts whose first tokens are the same. It reads those once."""
        (length, batch), kernel = prompts_PxB.shape, self.kernel
        cache = self.empty_cache(round_slots(length + budget - 1), 1)
        cache = self.extend(cache, prompts_PxB[:shared, :1], positions_PxB[:shared, :1])[1]

        def repeated(x: jax.Array) -> jax.Array:
            return jnp.repeat(x, batch, axis=-1)

        cache = cache.replace(
            layers=jax.tree.map(lambda x: kernel.store(repeated(kernel.load(x))), cache.layers),
            positions_KxB=repeated(cache.positions_KxB),
            real_KxB=repeated(cache.real_KxB),
        )
        return self.extend(cache, prompts_PxB[shared:-1], positions_PxB[shared:-1])[1]

    def extend(
        self,
        cache: Cache,
        tokens_LxB: jax.Array,
        positions_LxB: jax.Array,
        last: int = 1,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[jax.Array, Cache]:
        """Reads more tokens, and gives the logits (V x last x B) after each of the last ones."""
        chex.assert_equal_shape([tokens_LxB, positions_LxB])
        if cache.source is not None:
            positions_LxB = self.decoder_positions(positions_LxB, cache.source.positions_PxB[-1])
        count = len(tokens_LxB)
        new = Tokens(cache.length + jnp.arange(count), positions_LxB, tokens_LxB != NO_TOKEN)
        slot = cache.length % len(cache.real_KxB)
        known = Tokens(
            cache.places(),
            write(cache.positions_KxB, positions_LxB, slot, axis=0),
            write(cache.real_KxB, new.real_LxB, slot, axis=0),
        )

        x = dropout("embedding", self._embed(tokens_LxB, positions_LxB))
        layers = []
        for block, memory in zip(self.block, cache.layers, strict=True):
            # Earlier tokens leave only their keys and values in the top layer.
            kept = last if block.layer == self.shape.layers - 1 else count
            x, memory = block(
                x, new, memory, known, self.positions, dropout, kept, cache.source, cache.prefix
            )
            layers.append(memory)

        x = self._finish(x.astype(jnp.float32))
        if self.shape.style.inner_dropout:
            x = dropout("final", x)
        if not self.is_initializing():
            self.sow("states", "hidden", x)
        return self._logits(x), cache.replace(
            layers=tuple(layers),
            positions_KxB=known.positions_LxB,
            real_KxB=known.real_LxB,
            length=cache.length + count,
            out_of_positions_B=cache.out_of_positions_B | self._beyond_capacity(new),
        )

    def _opened(self, cache: Cache, prompt: int) -> Cache:
        """An empty cache, whose first slots will hold this much of the prompt."""
        return cache

    def _embed(self, tokens_LxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        return self.positions.embed(self.tokens(tokens_LxB), positions_LxB)

    def _finish(self, x_DxLxB: jax.Array) -> jax.Array:
        return self.final_norm(x_DxLxB)

    def _logits(self, x_DxLxB: jax.Array) -> jax.Array:
        if isinstance(self.tokens, TiedEmbedding):
            return self.tokens.logits(x_DxLxB * self.shape.style.head_scale)
        return self.head(x_DxLxB)

    def _beyond_capacity(self, tokens: Tokens) -> jax.Array:
        capacity = self.positions.capacity()
        if capacity is None:
            return jnp.zeros_like(tokens.real_LxB[0])
        return (tokens.real_LxB & (tokens.positions_LxB >= capacity)).any(axis=0)
