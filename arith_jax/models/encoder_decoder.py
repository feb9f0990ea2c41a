"""The decoder, with an encoder of as many layers in front of it."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.cache import Cache, Segment
from arith_jax.models.context import hooked
from arith_jax.models.decoder import Decoder
from arith_jax.models.tokens import Mask, Tokens
from arith_jax.nn.layers import NO_DROPOUT, Dropout, norm_of
from arith_jax.types import NO_TOKEN


class EncoderDecoder(Decoder):
    """The encoder reads the whole prompt. The decoder starts from the prompt's last token."""

    causal_prompt = False

    def setup(self) -> None:
        super().setup()
        shape = self.shape
        self.encoder = [self.block_class(shape) for _ in range(shape.layers)]
        self.encoder_norm = norm_of(shape.style)

    @nn.nowrap
    def decoder_positions(self, positions: jax.Array, at_prompts_end: jax.Array) -> jax.Array:
        if self.scheme.shares_ids:
            return positions
        return jnp.maximum(positions - at_prompts_end, 0)

    def __call__(
        self,
        tokens_LxB: jax.Array,
        positions_LxB: jax.Array,
        last: int,
        dropout: Dropout = NO_DROPOUT,
    ) -> jax.Array:
        prompt = len(tokens_LxB) - last + 1
        cache = self._encode(tokens_LxB[:prompt], positions_LxB[:prompt], last, dropout)
        return self.extend(cache, tokens_LxB[-last:], positions_LxB[-last:], last, dropout)[0]

    def untrimmed(self, tokens_LxB: jax.Array, positions_LxB: jax.Array, last: int) -> jax.Array:
        return self(tokens_LxB, positions_LxB, last)

    def start(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, budget: int, later: int = 0
    ) -> Cache:
        slots = min(self.shape.window or budget, budget)
        cache = self._encode(prompts_PxB, positions_PxB, slots - later, NO_DROPOUT)
        return cache.replace(ring=slots < budget)

    def _encode(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, slots: int, dropout: Dropout
    ) -> Cache:
        length, batch = prompts_PxB.shape
        if self.shape.style.start_token:
            prompts_PxB = jnp.asarray(prompts_PxB).at[-1].set(NO_TOKEN)
        prompt = Tokens(jnp.arange(length), positions_PxB, prompts_PxB != NO_TOKEN)
        contexts = self._contexts("encoder", dropout, mask=Mask(), queries=prompt, keys=prompt)
        x = dropout("encoder_embedding", self.embed(prompts_PxB, positions_PxB))
        x = self.encoder_norm(self.stack(self.encoder, x, contexts))
        if self.shape.style.inner_dropout:
            x = dropout("encoder_final", x)
        x = hooked(self.hooks, "encoder_final", x, prompt)
        across = dataclasses.replace(contexts[0], kind="cross")
        return Cache.empty(self.shape, slots, batch).replace(
            encoded=Segment(tuple(block.cross.project(x, across) for block in self.block), prompt),
            out_of_positions_B=self._beyond_capacity(prompt),
        )
