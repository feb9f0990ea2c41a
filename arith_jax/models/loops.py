"""Random loop counts in training, as in the progressive loss of McLeish et al. 2024."""

import zlib

import jax
import jax.numpy as jnp

from arith_jax.models.context import Context
from arith_jax.nn.layers import mix_bits
from arith_jax.nn.shapes import ModelShape


def unless_stopped(
    before_DxLxB: jax.Array, after_DxLxB: jax.Array, shape: ModelShape, context: Context
) -> jax.Array:
    """Returns the stream after a block, or that before it for examples that have had their loops.

    A share `random_loops` of training examples has from 1 to `loops` of them. Tests have them all.
    """
    style, seeds_B = shape.style, context.dropper.seeds_B
    if not style.random_loops or seeds_B is None or context.depth < shape.layers:
        return after_DxLxB
    bits_B = mix_bits(seeds_B ^ jnp.uint32(zlib.crc32(b"loops")))
    # Under this share of the draws, an example stops before the present loop.
    stopped = style.random_loops * (context.depth // shape.layers) / style.loops
    goes_on_B = bits_B >= jnp.uint32(stopped * 2**32)
    return jnp.where(goes_on_B, after_DxLxB, before_DxLxB[:, -after_DxLxB.shape[1] :])
