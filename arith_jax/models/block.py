"""The one transformer block, with cross-attention if there is an encoder."""

import math

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.attention import Attention
from arith_jax.models.cache import Memory, Source, write
from arith_jax.models.kernels import KEY_AXIS, Kernel
from arith_jax.models.reading import Tokens
from arith_jax.nn.layers import ACTIVATIONS, INIT_STD, Dense, Dropout, norm_of
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import Kind, PositionScheme


class Block(nn.Module):
    shape: ModelShape
    kernel: Kernel
    kind: Kind
    layer: int

    def setup(self) -> None:
        shape, style = self.shape, self.shape.style
        residual_std = INIT_STD / math.sqrt(2 * shape.layers)
        self.attention_norm, self.cross_norm, self.mlp_norm = (norm_of(style) for _ in range(3))
        self.attention = Attention(shape, self.kernel, self.kind, self.layer, residual_std)
        self.cross = Attention(shape, self.kernel, "cross", self.layer, residual_std)
        hidden = style.mlp_width or 4 * shape.width
        self.mlp_up, self.mlp_gate = (Dense(hidden, use_bias=style.biases) for _ in range(2))
        self.mlp_down = Dense(shape.width, residual_std, style.biases)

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
        prefix: int = 0,
    ) -> tuple[jax.Array, Memory]:
        """Adds all L tokens to the memory, and gives the output (D x last x B) of the last ones."""
        style = self.shape.style

        def dropped(site: str, y: jax.Array) -> jax.Array:
            stack = "" if self.kind == "decoder" else "encoder_"
            return dropout(f"{stack}{site}_{self.layer}", y)

        def branch(norm: nn.Module, x: jax.Array) -> jax.Array:
            return x if style.norm_after else norm(x)

        def merge(norm: nn.Module, x: jax.Array, y: jax.Array) -> jax.Array:
            return norm(x + y) if style.norm_after else x + y

        y = branch(self.attention_norm, x_DxLxB)
        added = self.attention.memorize(y, new.positions_LxB, scheme)
        if memory is not None:
            pairs, slot = zip(memory, added, strict=True), new.slots_L[0] % len(known.slots_L)
            added = Memory(*(write(old, x, slot, KEY_AXIS) for old, x in pairs))
        asking = new.pick(slice(-last, None))
        y = self.attention(y[:, -last:], asking, added, known, scheme, dropout, prefix)
        x = merge(self.attention_norm, x_DxLxB[:, -last:], dropped("attention", y))

        if source is not None:
            prompt = Tokens(jnp.arange(len(source.real_PxB)), source.positions_PxB, source.real_PxB)
            encoded = source.layers[self.layer]
            y = self.cross(branch(self.cross_norm, x), asking, encoded, prompt, scheme, dropout)
            x = merge(self.cross_norm, x, dropped("cross", y))

        y = branch(self.mlp_norm, x)
        hidden = ACTIVATIONS[style.activation](self.mlp_up(y))
        if style.gated:
            hidden *= self.mlp_gate(y)
        if style.inner_dropout:
            hidden = dropped("hidden", hidden)
        return merge(self.mlp_norm, x, dropped("mlp", self.mlp_down(hidden))), added
