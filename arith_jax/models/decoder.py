"""The decoder-only transformer."""

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.envs.base import NO_TOKEN
from arith_jax.layers import NO_DROPOUT, Dense, Dropout, Embedding, LayerNorm
from arith_jax.models.attention import View
from arith_jax.models.block import Block
from arith_jax.models.cache import Cache, write
from arith_jax.models.kernels import Kernel
from arith_jax.positions.base import Locator, PositionScheme
from arith_jax.shapes import ModelShape


class Decoder(nn.Module):
    shape: ModelShape
    scheme: type[PositionScheme]
    kernel: Kernel

    def setup(self) -> None:
        shape = self.shape
        self.tokens = Embedding(shape.vocabulary, shape.width, shape.dtype)
        self.positions = self.scheme(shape)
        self.block = [Block(shape, self.kernel, layer) for layer in range(shape.layers)]
        self.final_norm = LayerNorm()
        self.head = Dense(shape.vocabulary, use_bias=False)

    @nn.nowrap
    def locator(self) -> Locator:
        return self.scheme(self.shape, parent=None).locator()

    @nn.nowrap
    def empty_cache(self, slots: int, batch: int) -> Cache:
        return Cache.empty(self.shape, self.kernel, slots, batch)

    def __call__(
        self,
        tokens_LxB: jax.Array,
        positions_LxB: jax.Array,
        last: int,
        dropout: Dropout = NO_DROPOUT,
    ) -> jax.Array:
        """The full pass: logits (V x last x B) after each of the last tokens."""
        cache = self.empty_cache(*tokens_LxB.shape)
        return self.extend(cache, tokens_LxB, positions_LxB, last, dropout)[0]

    def start(self, tokens_LxB: jax.Array, positions_LxB: jax.Array, slots: int) -> Cache:
        """Reads tokens into a new cache that has room for `slots` in all."""
        cache = self.empty_cache(slots, tokens_LxB.shape[1])
        return self.extend(cache, tokens_LxB, positions_LxB)[1]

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
        positions_KxB = write(cache.positions_KxB, positions_LxB, cache.length, axis=0)
        real_KxB = write(cache.real_KxB, tokens_LxB != NO_TOKEN, cache.length, axis=0)
        slots_L = cache.length + jnp.arange(len(tokens_LxB))
        causal_LxK = jnp.arange(len(real_KxB)) <= slots_L[:, None]
        view = View(cache.length, positions_LxB, positions_KxB, causal_LxK[..., None] & real_KxB)

        x = dropout("embedding", self.positions.embed(self.tokens(tokens_LxB), positions_LxB))
        layers = []
        for block, memory in zip(self.block, cache.layers, strict=True):
            if block.layer == self.shape.layers - 1:
                # Earlier tokens leave only their keys and values in the top layer.
                view = view.only_last(last)
            x, memory = block(x, memory, view, self.positions, dropout)
            layers.append(memory)

        logits = self.head(self.final_norm(x.astype(jnp.float32)))
        return logits, Cache(tuple(layers), positions_KxB, real_KxB, slots_L[-1] + 1)
