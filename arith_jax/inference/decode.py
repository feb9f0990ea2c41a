"""The one generation loop."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Environment, Reply
from arith_jax.inference.policy import Policy
from arith_jax.runtime import tuning
from arith_jax.types import NO_TOKEN, Params

OUT_OF_POSITIONS = -2
"""Ends an output at the point where the position scheme had no id left."""


class Rollouts(NamedTuple):
    """What followed each prompt of a batch."""

    tokens_TxB: Any
    stored_TxB: Any
    """What each step added to the output tape, if the environment has one."""
    faulted_B: Any
    """Whether the last token broke a rule, if the environment has any."""


class _Rollout(NamedTuple):
    step: jax.Array
    policy_state: Any
    unread_B: jax.Array
    """The newest token, which the policy has not read yet."""
    environment_state: Any
    reply: Reply
    outputs: Rollouts


class Generator(NamedTuple):
    """Greedy decoding. Prompts are padded on the left and outputs on the right with `NO_TOKEN`."""

    policy: Policy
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
        state = self.policy.start(params, prompts_PxB, self.budget, self.shared)
        return self.resume(params, state, prompts_PxB, budgets_B, questions_PxB)[0]

    def resume(
        self,
        params: Params,
        policy_state: Any,
        prompts_PxB: jax.Array,
        budgets_B: jax.Array | None = None,
        questions_PxB: jax.Array | None = None,
    ) -> tuple[Rollouts, Any]:
        """Generates from a state that is ready for the prompt's last token. Gives the last too."""

        def unfinished(state: _Rollout) -> jax.Array:
            return (state.step < self.budget) & ~state.reply.done.all()

        def advance(state: _Rollout) -> _Rollout:
            policy_state, logits_VxB, out_of_positions_B = self.policy.step(
                params, state.policy_state, state.unread_B
            )
            forced, done = state.reply.forced, state.reply.done
            token = jnp.where(forced == NO_TOKEN, _likeliest(logits_VxB), forced)
            environment_state, reply = jax.vmap(self.environment.step)(
                state.environment_state, token
            )
            stopped = done | reply.done | out_of_positions_B
            if budgets_B is not None:
                stopped |= state.step + 1 >= budgets_B
            written = jnp.where(out_of_positions_B, OUT_OF_POSITIONS, token)
            tokens, stored, faulted = state.outputs
            tokens = tokens.at[state.step].set(jnp.where(done, NO_TOKEN, written))
            idle = done | out_of_positions_B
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
        first = _Rollout(
            jnp.int32(0), policy_state, prompts_PxB[-1], environment_state, reply, outputs
        )
        final = jax.lax.while_loop(unfinished, advance, first)
        return final.outputs, final.policy_state


def _likeliest(logits_VxB: jax.Array) -> jax.Array:
    """`argmax`, which XLA does not vectorise on a CPU, unlike these two reductions."""
    if len(logits_VxB) < tuning.LARGE_VOCABULARY:
        return jnp.argmax(logits_VxB, axis=0)
    ids_Vx1 = jnp.arange(len(logits_VxB))[:, None]
    return jnp.where(logits_VxB < logits_VxB.max(axis=0), ids_Vx1[-1], ids_Vx1).min(axis=0)
