"""The one generation loop, and the two ways into it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.envs.base import NO_TOKEN, Environment, Reply
from arith_jax.models.cache import Cache
from arith_jax.models.decoder import Decoder

Params = dict[str, Any]


class _Rollout(NamedTuple):
    step: jax.Array
    cache: Cache
    unread_B: jax.Array
    """The newest token, which the cache does not hold yet."""
    locator_state: Any
    environment_state: Any
    reply: Reply
    outputs_TxB: jax.Array


class Generator(NamedTuple):
    """Greedy decoding. Prompts are padded on the left and outputs on the right with `NO_TOKEN`."""

    model: Decoder
    environment: Environment
    budget: int

    def generate(self, params: Params, prompts_PxB: jax.Array) -> jax.Array:
        """The outputs (TxB) for any prompts."""
        locator_state, positions = self._locate(prompts_PxB)
        slots = len(prompts_PxB) + self.budget - 1
        cache = self._apply(params, "start", prompts_PxB[:-1], positions, slots)
        return self._loop(params, cache, locator_state, prompts_PxB)[0]

    def generate_rounds(
        self, params: Params, prompts_RxPxB: jax.Array, rounds: jax.Array
    ) -> jax.Array:
        """`generate` on each of the first `rounds` batches, giving RxTxB.

        A prefix that every lane shares with its own previous prompt stays in the cache. So any
        prompts get the right answer, and prompts that count upwards cost about one token each.
        """
        capacity, length, batch = prompts_RxPxB.shape

        def one_round(index: jax.Array, carry: tuple[Cache, jax.Array]) -> tuple[Cache, jax.Array]:
            cache, outputs = carry
            prompts, previous = prompts_RxPxB[index], prompts_RxPxB[jnp.maximum(index - 1, 0)]
            locator_state, positions = self._locate(prompts)
            same = (prompts == previous)[:-1] & (positions == cache.positions_KxB[: length - 1])
            shared = jnp.where(index > 0, jnp.cumprod(same.all(axis=1).astype(jnp.int32)).sum(), 0)

            def read(slot: jax.Array, cache: Cache) -> Cache:
                token, position = prompts[slot][None], positions[slot][None]
                return self._apply(params, "extend", cache, token, position)[1]

            cache = jax.lax.fori_loop(shared, length - 1, read, cache.rewind(shared))
            outputs_TxB, cache = self._loop(params, cache, locator_state, prompts)
            return cache, outputs.at[index].set(outputs_TxB)

        cache = self.model.empty_cache(length + self.budget - 1, batch)
        outputs = jnp.full((capacity, self.budget, batch), NO_TOKEN, jnp.int32)
        return jax.lax.fori_loop(0, rounds, one_round, (cache, outputs))[1]

    def _loop(
        self, params: Params, cache: Cache, locator_state: Any, prompts_PxB: jax.Array
    ) -> tuple[jax.Array, Cache]:
        """Continues from a cache that holds all of the prompt but its last token."""

        def unfinished(state: _Rollout) -> jax.Array:
            return (state.step < self.budget) & ~state.reply.done.all()

        def advance(state: _Rollout) -> _Rollout:
            locator_state, position = jax.vmap(self.model.locator().advance)(
                state.locator_state, state.unread_B
            )
            logits, cache = self._apply(
                params, "extend", state.cache, state.unread_B[None], position[None]
            )
            forced, done = state.reply
            token = jnp.where(forced == NO_TOKEN, jnp.argmax(logits[:, 0], axis=0), forced)
            environment_state, reply = jax.vmap(self.environment.step)(
                state.environment_state, token
            )
            return _Rollout(
                step=state.step + 1,
                cache=cache,
                unread_B=token,
                locator_state=locator_state,
                environment_state=environment_state,
                reply=reply._replace(done=done | reply.done),
                outputs_TxB=state.outputs_TxB.at[state.step].set(jnp.where(done, NO_TOKEN, token)),
            )

        environment_state, reply = jax.vmap(self.environment.init, in_axes=1)(prompts_PxB)
        outputs = jnp.full((self.budget, prompts_PxB.shape[1]), NO_TOKEN, jnp.int32)
        first = _Rollout(
            jnp.int32(0), cache, prompts_PxB[-1], locator_state, environment_state, reply, outputs
        )
        final = jax.lax.while_loop(unfinished, advance, first)
        return final.outputs_TxB, final.cache

    def _locate(self, prompts_PxB: jax.Array) -> tuple[Any, jax.Array]:
        """The locator's state before the prompt's last token, and the ids up to there."""
        locator = self.model.locator()

        def locate(prompt_P: jax.Array) -> tuple[Any, jax.Array]:
            return locator.locate(locator.begin(prompt_P, None), prompt_P[:-1])

        return jax.vmap(locate, in_axes=1, out_axes=(0, 1))(prompts_PxB)

    def _apply(self, params: Params, method: str, *args: Any) -> Any:
        # Accelerators would otherwise round float32 operands, which moves near ties.
        with jax.default_matmul_precision("highest"):
            return self.model.apply({"params": params}, *args, method=method)
