"""The generation loop, which writes a batch's outputs one token at a time."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Environment, Reply
from arith_jax.inference.policy import Policy
from arith_jax.inference.sampling import Draws
from arith_jax.models.decoder import Shared
from arith_jax.runtime import backend, tuning
from arith_jax.types import NO_TOKEN, Params

OUT_OF_POSITIONS = -2
"""A marker that takes a token's place and ends an output, where the position scheme had no id
left."""
NOT_FINITE = -3
"""A marker that takes a token's place and ends an output, where the model's logits overflowed and
so chose no token."""


class Rollouts(NamedTuple):
    """Holds what followed each prompt of a batch."""

    tokens_TxB: Any
    stored_TxB: Any
    """What each step added to the output tape, if the environment has one."""
    faulted_B: Any
    """Which of the environment's rules each rollout's last token broke, counted from 1, or 0 if it
    broke none. It is None if the environment has no rules."""


class _Rollout(NamedTuple):
    step: jax.Array
    policy_state: Any
    unread_B: jax.Array
    """The newest token, which the policy has not read yet."""
    environment_state: Any
    reply: Reply
    outputs: Rollouts


class Generator(NamedTuple):
    """Generates greedily, or by sampling if it is given `Draws`.

    Prompts are padded on the left and outputs on the right, with `NO_TOKEN`.
    """

    policy: Policy
    environment: Environment
    budget: int
    shared: Shared | None = None
    stage: int = 0
    """How many tokens the policy's cache grows by at a time. With 0, the policy chooses the
    number."""
    check_every: int = 0
    """How many tokens are generated between checks of whether the whole batch has ended. With 0,
    the platform's default is used."""

    @property
    def pace(self) -> tuple[int, int]:
        """Returns `stage` and `check_every`, with the defaults filled in."""
        stage = self.stage or self.policy.stage(self.budget)
        return stage, self.check_every or backend.wants().check_every

    def generate(self, params: Params, prompts_PxB: jax.Array) -> jax.Array:
        """Generates greedily after each prompt, and returns only the tokens (TxB)."""
        return self.roll_out(params, prompts_PxB).tokens_TxB

    def roll_out(
        self,
        params: Params,
        prompts_PxB: jax.Array,
        budgets_B: jax.Array | None = None,
        questions_PxB: jax.Array | None = None,
        draws: Draws | None = None,
    ) -> Rollouts:
        """Generates an output after each prompt.

        `budgets_B` gives each prompt its own limit on tokens, of at most `budget`. `questions_PxB`
        is what the environment starts from, if that is not the prompts, as for a pretrained model
        with its own tokenizer. With `draws`, the tokens are sampled.
        """
        state = self.policy.start(params, prompts_PxB, self.budget, self.pace[0], self.shared)
        return self.resume(params, state, prompts_PxB, budgets_B, questions_PxB, draws)[0]

    def resume(
        self,
        params: Params,
        policy_state: Any,
        prompts_PxB: jax.Array,
        budgets_B: jax.Array | None = None,
        questions_PxB: jax.Array | None = None,
        draws: Draws | None = None,
    ) -> tuple[Rollouts, Any]:
        """Generates from a policy state that has read all but the prompts' last token.

        Returns the rollouts and the policy's final state. The other arguments are as for
        `roll_out`.
        """

        stage, check_every = self.pace
        limits_B = self.budget if budgets_B is None else budgets_B

        def advance(state: _Rollout) -> _Rollout:
            policy_state, logits_VxB, out_of_positions_B = self.policy.step(
                params, state.policy_state, state.unread_B
            )
            forced, done = state.reply.forced, state.reply.done
            overflowed_B = ~jnp.isfinite(logits_VxB.max(axis=0)) & (forced == NO_TOKEN)
            failed_B = out_of_positions_B | overflowed_B
            if draws is not None:
                logits_VxB = draws.perturb(logits_VxB, state.step)
            token = jnp.where(forced == NO_TOKEN, _likeliest(logits_VxB), forced)
            environment_state, reply = jax.vmap(self.environment.step)(
                state.environment_state, token
            )
            stopped = done | reply.done | failed_B | (state.step + 1 >= limits_B)
            written = jnp.where(overflowed_B, NOT_FINITE, token)
            written = jnp.where(out_of_positions_B, OUT_OF_POSITIONS, written)
            tokens, stored, faulted = state.outputs
            tokens = tokens.at[state.step].set(jnp.where(done, NO_TOKEN, written))
            idle = done | failed_B
            if reply.stored is not None:
                stored = stored.at[state.step].set(jnp.where(idle, NO_TOKEN, reply.stored))
            if reply.faulted is not None:
                faulted = jnp.where(idle, faulted, reply.faulted)
                stopped |= faulted != 0
            return _Rollout(
                step=state.step + 1,
                policy_state=policy_state,
                unread_B=token,
                environment_state=environment_state,
                reply=reply._replace(done=stopped),
                outputs=Rollouts(tokens, stored, faulted),
            )

        questions = prompts_PxB if questions_PxB is None else questions_PxB
        environment_state, reply = jax.vmap(self.environment.init, in_axes=1)(questions)
        blank = jnp.full((self.budget, prompts_PxB.shape[1]), NO_TOKEN, jnp.int32)
        outputs = Rollouts(blank, None if reply.stored is None else blank, reply.faulted)
        state = _Rollout(
            jnp.int32(0), policy_state, prompts_PxB[-1], environment_state, reply, outputs
        )
        for start in range(0, self.budget, stage):
            tokens = min(stage, self.budget - start)
            if start:
                state = state._replace(policy_state=self.policy.grow(state.policy_state, tokens))
            state = _repeat(advance, state, start, tokens, check_every)
        return state.outputs, state.policy_state


def _repeat(
    advance: Callable[[_Rollout], _Rollout], state: _Rollout, start: int, count: int, every: int
) -> _Rollout:
    """Generates up to `count` tokens, and stops early once all rollouts have ended.

    It checks for that only once in `every` tokens, because a GPU's host must wait for each check.
    Steps after a rollout's end change none of its outputs.
    """

    def steps(count: int, state: _Rollout) -> _Rollout:
        if count == 1:
            return advance(state)
        return jax.lax.fori_loop(0, count, lambda _, state: advance(state), state)

    def unfinished(state: _Rollout) -> jax.Array:
        return (state.step < start + count) & ~state.reply.done.all()

    if count <= every:
        return steps(count, state)
    return jax.lax.while_loop(unfinished, functools.partial(steps, every), state)


def _likeliest(logits_VxB: jax.Array) -> jax.Array:
    """Returns the id of each example's largest logit.

    For a large vocabulary it uses two reductions in place of `argmax`, since XLA vectorises those
    on a CPU.
    """
    if len(logits_VxB) < tuning.LARGE_VOCABULARY:
        return jnp.argmax(logits_VxB, axis=0)
    ids_Vx1 = jnp.arange(len(logits_VxB))[:, None]
    return jnp.where(logits_VxB < logits_VxB.max(axis=0), ids_Vx1[-1], ids_Vx1).min(axis=0)
