"""A BERT-style encoder that generates, under the sequence-to-sequence mask of Dong et al. 2019."""

import jax
from flax import linen as nn

from arith_jax.models.context import Context
from arith_jax.models.decoder import Decoder
from arith_jax.models.tokens import Mask
from arith_jax.nn.layers import ACTIVATIONS, Dense, norm_of


class PrefixDecoder(Decoder):
    """Attends in both directions within the prompt, and causally from the prompt's last token on.

    BERT's head for masked words predicts the next token, which it has to learn in fine-tuning.
    """

    causal_prompt = False

    def setup(self) -> None:
        super().setup()
        self.embedding_norm = norm_of(self.shape.style)
        self.transform = Dense(self.shape.width)
        self.head_bias = self.param("head_bias", nn.initializers.zeros, (self.shape.vocabulary,))

    @nn.nowrap
    def mask(self, prompt: int) -> Mask:
        return Mask(causal=True, prefix=prompt)

    def embed(self, tokens_LxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        return self.embedding_norm(super().embed(tokens_LxB, positions_LxB))

    def finish(self, x_DxLxB: jax.Array) -> jax.Array:
        return self.final_norm(ACTIVATIONS[self.shape.style.activation](self.transform(x_DxLxB)))

    def unembed(self, x_DxLxB: jax.Array, context: Context) -> jax.Array:
        return super().unembed(x_DxLxB, context) + self.head_bias[:, None, None]
