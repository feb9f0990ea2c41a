"""A BERT-style encoder that generates, under the sequence-to-sequence mask of Dong et al. 2019."""

import jax
from flax import linen as nn

from arith_jax.models.cache import Cache
from arith_jax.models.decoder import Decoder
from arith_jax.nn.layers import ACTIVATIONS, Dense, norm_of


class PrefixDecoder(Decoder):
    """The prompt is read both ways, and what follows from the left alone.

    The head for masked words gives the next token, which it has to learn in fine-tuning.
    """

    causal_prompt = False

    def setup(self) -> None:
        super().setup()
        self.embedding_norm = norm_of(self.shape.style)
        self.transform = Dense(self.shape.width)
        self.head_bias = self.param("head_bias", nn.initializers.zeros, (self.shape.vocabulary,))

    def _empty_cache(self, slots: int, batch: int, prompt: int) -> Cache:
        return Cache.empty(self.shape, slots, batch).replace(prefix=prompt)

    def embed(self, tokens_LxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        return self.embedding_norm(super().embed(tokens_LxB, positions_LxB))

    def finish(self, x_DxLxB: jax.Array) -> jax.Array:
        return self.final_norm(ACTIVATIONS[self.shape.style.activation](self.transform(x_DxLxB)))

    def unembed(self, x_DxLxB: jax.Array) -> jax.Array:
        return super().unembed(x_DxLxB) + self.head_bias[:, None, None]
