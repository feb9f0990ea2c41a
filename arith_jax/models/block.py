"""A pre-LayerNorm transformer block, as in GPT-2."""

import math

import jax
from flax import linen as nn

from arith_jax.layers import INIT_STD, Dense, Dropout, LayerNorm, gelu
from arith_jax.models.attention import Attention, View
from arith_jax.models.cache import Memory
from arith_jax.models.kernels import Kernel
from arith_jax.positions.base import PositionScheme
from arith_jax.shapes import ModelShape


class Block(nn.Module):
    shape: ModelShape
    kernel: Kernel
    layer: int

    @nn.compact
    def __call__(
        self, x: jax.Array, memory: Memory, view: View, scheme: PositionScheme, dropout: Dropout
    ) -> tuple[jax.Array, Memory]:
        """Takes DxLxB and gives DxQxB."""
        width = self.shape.width
        residual_std = INIT_STD / math.sqrt(2 * self.shape.layers)

        attention = Attention(self.shape, self.kernel, self.layer, residual_std, name="attention")
        y, memory = attention(LayerNorm(name="attention_norm")(x), memory, view, scheme, dropout)
        x = x[:, -view.queries :] + dropout(f"attention_{self.layer}", y)

        y = Dense(4 * width, name="mlp_up")(LayerNorm(name="mlp_norm")(x))
        y = Dense(width, residual_std, name="mlp_down")(gelu(y))
        return x + dropout(f"mlp_{self.layer}", y), memory
