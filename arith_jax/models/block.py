"""A pre-LayerNorm transformer block, as in GPT-2, with cross-attention if there is an encoder."""

import math

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.layers import INIT_STD, Dense, Dropout, LayerNorm, gelu
from arith_jax.models.attention import Attention
from arith_jax.models.cache import Memory, Source, write
from arith_jax.models.kernels import KEY_AXIS, Kernel
from arith_jax.models.reading import Tokens
from arith_jax.positions.base import Kind, PositionScheme
from arith_jax.shapes import ModelShape


class Block(nn.Module):
    shape: ModelShape
    kernel: Kernel
    kind: Kind
    layer: int

    def setup(self) -> None:
        shape = self.shape
        residual_std = INIT_STD / math.sqrt(2 * shape.layers)
        self.attention_norm, self.cross_norm, self.mlp_norm = LayerNorm(), LayerNorm(), LayerNorm()
        self.attention = Attention(shape, self.kernel, self.kind, self.layer, residual_std)
        self.cross = Attention(shape, self.kernel, "cross", self.layer, residual_std)
        self.mlp_up = Dense(4 * shape.width)
        self.mlp_down = Dense(shape.width, residual_std)

    def __call__(
        self,
        x_DxLxB: jax.Array,
        new: Tokens,
        memory: Memory | None,
        known: Tokens,
        scheme: PositionScheme,
        dropout: Dropout,
        last: int,
        source: Source | None = None,
    ) -> tuple[jax.Array, Memory]:
        """Adds all L tokens to the memory, and gives the output (D x last x B) of the last ones."""

        def dropped(site: str, y: jax.Array) -> jax.Array:
            stack = "" if self.kind == "decoder" else "encoder_"
            return dropout(f"{stack}{site}_{self.layer}", y)

        y = self.attention_norm(x_DxLxB)
        added = self.attention.memorize(y, new.positions_LxB, scheme)
        if memory is not None:
            pairs, slot = zip(memory, added, strict=True), new.slots_L[0] % len(known.slots_L)
            added = Memory(*(write(old, x, slot, KEY_AXIS) for old, x in pairs))
        asking = new.pick(slice(-last, None))
        y = self.attention(y[:, -last:], asking, added, known, scheme, dropout)
        x = x_DxLxB[:, -last:] + dropped("attention", y)

        if source is not None:
            prompt = Tokens(jnp.arange(len(source.real_PxB)), source.positions_PxB, source.real_PxB)
            encoded = source.layers[self.layer]
            y = self.cross(self.cross_norm(x), asking, encoded, prompt, scheme, dropout)
            x += dropped("cross", y)
        return x + dropped("mlp", self.mlp_down(gelu(self.mlp_up(self.mlp_norm(x))))), added
