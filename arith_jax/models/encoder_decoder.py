"""The encoder-decoder model, whose encoder has as many layers as its decoder."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.cache import Cache
from arith_jax.models.context import Encoded, hooked
from arith_jax.models.decoder import Decoder
from arith_jax.models.tokens import Mask, Tokens
from arith_jax.nn.layers import NO_DROPOUT, Dropout, norm_of
from arith_jax.types import NO_TOKEN


class EncoderDecoder(Decoder):
    """Reads the whole prompt with an encoder. The decoder starts from the prompt's last token."""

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
        trim: bool = True,
    ) -> jax.Array:
        """Returns the logits (V x last x B) after each token that the decoder reads."""
        prompt = len(tokens_LxB) - last + 1
        encoded = self._encode(tokens_LxB[:prompt], positions_LxB[:prompt], dropout)
        tokens_TxB = tokens_LxB[-last:]
        positions_TxB = self.decoder_positions(positions_LxB[-last:], positions_LxB[-last])
        context = self.context(
            "decoder", Tokens.of(tokens_TxB, positions_TxB), self.mask(0), dropout
        )
        x = dropout("embedding", self.embed(tokens_TxB, positions_TxB))
        x, _ = self.stack(self.block, x, context._replace(encoded=encoded))
        return self.unembed(x, context)

    def start(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, budget: int, later: int = 0
    ) -> Cache:
        slots = min(self.ring or budget, budget)
        encoded = self._encode(prompts_PxB, positions_PxB, NO_DROPOUT)
        return self.empty_cache(slots - later, prompts_PxB.shape[1]).replace(
            encoded=encoded,
            ring=slots < budget,
            out_of_positions_B=self._beyond_capacity(encoded.tokens),
        )

    def _encode(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, dropout: Dropout
    ) -> Encoded:
        """Runs the encoder, and projects its output for each cross-attention."""
        if self.shape.style.start_token:
            prompts_PxB = jnp.asarray(prompts_PxB).at[-1].set(NO_TOKEN)
        prompt = Tokens.of(prompts_PxB, positions_PxB)
        context = self.context("encoder", prompt, Mask(), dropout)
        x = dropout("encoder_embedding", self.embed(prompts_PxB, positions_PxB))
        x = self.encoder_norm(self.stack(self.encoder, x, context)[0])
        if self.shape.style.inner_dropout:
            x = dropout("encoder_final", x)
        x = hooked(self.hooks, "encoder_final", x, prompt)
        across = (context._replace(kind="cross", depth=depth) for depth in range(self.shape.depth))
        return Encoded(tuple(self.block[at.layer].cross.project(x, at) for at in across), prompt)
