"""Generation that reuses the cache between successive prompts with a common prefix.

The prompts of the lattice are such, since their operands count upwards.
"""

import jax
import jax.numpy as jnp

from arith_jax.inference.decode import Generator
from arith_jax.inference.policy import ModelPolicy, ModelState
from arith_jax.models.cache import Cache
from arith_jax.types import NO_TOKEN, Params


def generate_rounds(
    generator: Generator, params: Params, prompts_RxPxB: jax.Array, rounds: jax.Array
) -> jax.Array:
    """Generates greedily for the first `rounds` of R batches of prompts, giving tokens (RxTxB).

    If the model can rewind its cache, a prefix that every example shares with its prompt in the
    previous batch is not read again. The outputs are those of `Generator.generate` for any prompts.
    For prompts that count upwards, reading each one costs about one token.
    """
    policy, (capacity, length, batch) = generator.policy, prompts_RxPxB.shape
    assert isinstance(policy, ModelPolicy)
    outputs = jnp.full((capacity, generator.budget, batch), NO_TOKEN, jnp.int32)
    if not policy.model.rewinds:
        return jax.lax.fori_loop(
            0,
            rounds,
            lambda i, x: x.at[i].set(generator.generate(params, prompts_RxPxB[i])),
            outputs,
        )

    def one_round(index: jax.Array, carry: tuple[Cache, jax.Array]) -> tuple[Cache, jax.Array]:
        cache, outputs = carry
        prompts, previous = prompts_RxPxB[index], prompts_RxPxB[jnp.maximum(index - 1, 0)]
        locator, positions = policy.locate(prompts)
        same = (prompts == previous)[:-1] & (positions == cache.positions_KxB[: length - 1])
        shared = jnp.where(index > 0, jnp.cumprod(same.all(axis=1).astype(jnp.int32)).sum(), 0)

        def read(slot: jax.Array, cache: Cache) -> Cache:
            token, position = prompts[slot][None], positions[slot][None]
            return policy.apply(params, "extend", cache, token, position)[1]

        cache = jax.lax.fori_loop(shared, length - 1, read, cache.rewind(shared))
        rollouts, state = generator.resume(params, ModelState(cache, locator), prompts)
        return state.cache, outputs.at[index].set(rollouts.tokens_TxB)

    cache = policy.apply(params, "empty_cache", length + generator.budget - 1, batch)
    return jax.lax.fori_loop(0, rounds, one_round, (cache, outputs))[1]
