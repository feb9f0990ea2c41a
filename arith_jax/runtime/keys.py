"""JAX's default random numbers, bit for bit, without the 64-bit counter that TPUs emulate."""

import math

import jax
import jax.numpy as jnp
from jax.extend import random

_THREEFRY = random.threefry_prng_impl


def _blocks(key: jax.Array, shape: tuple[int, ...]) -> list[jax.Array]:
    counter = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return random.threefry2x32_p.bind(key[0], key[1], jnp.zeros_like(counter), counter)


def _bits(key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
    if width > 32:
        return _THREEFRY.random_bits(key, width, shape)
    return jnp.bitwise_xor(*_blocks(key, shape)).astype(f"uint{width}")


_NARROW = random.define_prng_impl(
    key_shape=(2,),
    seed=_THREEFRY.seed,
    split=lambda key, shape: jnp.stack(_blocks(key, shape), axis=-1),
    random_bits=_bits,
    fold_in=_THREEFRY.fold_in,
    name="threefry2x32_narrow",
)


def key_of(seed: jax.Array) -> jax.Array:
    return jax.random.key(seed, impl=_NARROW)
