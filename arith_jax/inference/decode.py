"""The one generation loop, and the two ways into it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Environment, Reply
from arith_jax.models.cache import Cache
from arith_jax.models.decoder import Decoder
from arith_jax.types import NO_TOKEN, Params

OUT_OF_POSITIONS = -2
"""Ends an output at the point where the position scheme had no id left."""
_LARGE_VOCABULARY = 4_096


class Rollouts(NamedTuple):
    tokens_TxB: Any
    stored_TxB: Any
    """What each step added to the output tape, if the environment has one."""
    faulted_B: Any
    """Whether the last token broke a rule, if the environment has any."""


class _Rollout(NamedTuple):
    step: jax.Array
    cache: Cache
    unread_B: jax.Array
    """The newest token, which the cache does not hold yet."""
    locator_state: Any
    environment_state: Any
    reply: Reply
    outputs: Rollouts


class Generator(NamedTuple):
    """Greedy decoding. Prompts are padded on the left and outputs on the right with `NO_TOKEN`."""

    model: Decoder
    environment: Environment
    budget: int
    shared: int = 0
    """How many first tokens all prompts have in common."""

    def generate(self, params: Params, prompts_PxB: jax.Array) -> jax.Array:
        """The tokens (TxB) after any prompts."""
        return self.roll_out(params, prompts_PxB).tokens_TxB

    def roll_out(
        self,
        params: Params,
        prompts_PxB: jax.Array,
        budgets_B: jax.Array | None = None,
        questions_PxB: jax.Array | None = None,
    ) -> Rollouts:
        """A prompt may have a smaller budget of its own, and another form for the environment."""
        locator_state, positions = self._locate(prompts_PxB)
        _, last = jax.vmap(self.model.locator().advance)(locator_state, prompts_PxB[-1])
        positions_PxB = jnp.concatenate([positions, last[None]])
        read = prompts_PxB, positions_PxB, self.budget
        if self.shared:
            cache = self._apply(params, "start_shared", *read, self.shared)
        else:
            cache = self._apply(params, "start", *read)
        return self._loop(params, cache, locator_state, prompts_PxB, budgets_B, questions_PxB)[0]

    def generate_rounds(
        self, params: Params, prompts_RxPxB: jax.Array, rounds: jax.Array
    ) -> jax.Array:
        """`generate` on each of the first `rounds` batches, giving RxTxB.

        In a decoder, a prefix that every lane shares with its own previous prompt stays in the
        cache. So any prompts get the right answer, and those that count upwards cost about one
        token each.
        """
        capacity, length, batch = prompts_RxPxB.shape
        outputs = jnp.full((capacity, self.budget, batch), NO_TOKEN, jnp.int32)
        if not self.model.causal_prompt:
            return jax.lax.fori_loop(
                0,
                rounds,
                lambda i, x: x.at[i].set(self.generate(params, prompts_RxPxB[i])),
                outputs,
            )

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
            rollouts, cache = self._loop(params, cache, locator_state, prompts)
            return cache, outputs.at[index].set(rollouts.tokens_TxB)

        cache = self.model.empty_cache(length + self.budget - 1, batch)
        return jax.lax.fori_loop(0, rounds, one_round, (cache, outputs))[1]

    def _loop(
        self,
        params: Params,
        cache: Cache,
        locator_state: Any,
        prompts_PxB: jax.Array,
        budgets_B: jax.Array | None = None,
        questions_PxB: jax.Array | None = None,
    ) -> tuple[Rollouts, Cache]:
        """Continues from a cache that is ready for the prompt's last token."""

        def unfinished(state: _Rollout) -> jax.Array:
            return (state.step < self.budget) & ~state.reply.done.all()

        def advance(state: _Rollout) -> _Rollout:
            locator_state, position = jax.vmap(self.model.locator().advance)(
                state.locator_state, state.unread_B
            )
            logits, cache = self._apply(
                params, "extend", state.cache, state.unread_B[None], position[None]
            )
            forced, done = state.reply.forced, state.reply.done
            token = jnp.where(forced == NO_TOKEN, _likeliest(logits[:, 0]), forced)
            environment_state, reply = jax.vmap(self.environment.step)(
                state.environment_state, token
            )
            stopped = done | reply.done | cache.out_of_positions_B
            if budgets_B is not None:
                stopped |= state.step + 1 >= budgets_B
            written = jnp.where(cache.out_of_positions_B, OUT_OF_POSITIONS, token)
            tokens, stored, faulted = state.outputs
            tokens = tokens.at[state.step].set(jnp.where(done, NO_TOKEN, written))
            idle = done | cache.out_of_positions_B
            if reply.stored is not None:
                stored = stored.at[state.step].set(jnp.where(idle, NO_TOKEN, reply.stored))
            if faulted is not None:
                faulted |= reply.faulted & ~idle
            return _Rollout(
                step=state.step + 1,
                cache=cache,
                unread_B=token,
                locator_state=locator_state,
                environment_state=environment_state,
                reply=reply._replace(done=stopped),
                outputs=Rollouts(tokens, stored, faulted),
            )

        questions = prompts_PxB if questions_PxB is None else questions_PxB
        environment_state, reply = jax.vmap(self.environment.init, in_axes=1)(questions)
        blank = jnp.full((self.budget, prompts_PxB.shape[1]), NO_TOKEN, jnp.int32)
        outputs = Rollouts(blank, None if reply.stored is None else blank, reply.faulted)
        first = _Rollout(
            jnp.int32(0), cache, prompts_PxB[-1], locator_state, environment_state, reply, outputs
        )
        final = jax.lax.while_loop(unfinished, advance, first)
        return final.outputs, final.cache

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


def _likeliest(logits_VxB: jax.Array) -> jax.Array:
    """`argmax`, which XLA does not vectorise on a CPU, unlike these two reductions."""
    if len(logits_VxB) < _LARGE_VOCABULARY:
        return jnp.argmax(logits_VxB, axis=0)
    ids_Vx1 = jnp.arange(len(logits_VxB))[:, None]
    return jnp.where(logits_VxB < logits_VxB.max(axis=0), ids_Vx1[-1], ids_Vx1).min(axis=0)
