"""Replays a rollout step by step through its environment, and compares it with the correct text."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.envs.base import STRAY, Environment, Reply
from arith_jax.envs.output_tape import cell_and_token
from arith_jax.formats.base import Format, Writer
from arith_jax.inference.completion import FAILED, Completion
from arith_jax.runtime import devices
from arith_jax.tasks.base import Problem
from arith_jax.types import NO_TOKEN


def replay(
    environment: Environment, prompt_P: jax.Array, tokens_T: jax.Array
) -> tuple[Reply, dict[str, jax.Array]]:
    """Returns the environment's reply to each token, and its registers after it."""

    def step(state: Any, token: jax.Array) -> tuple[Any, Any]:
        state, reply = environment.step(state, token)
        return state, (reply, environment.registers(state))

    return jax.lax.scan(step, environment.init(prompt_P)[0], tokens_T)[1]


def forced_tokens(environment: Environment, prompt_P: jax.Array, replies: Reply) -> jax.Array:
    """Returns the token that the environment wrote at each step, given the replies from `replay`.

    A step at which the model chose the token has `NO_TOKEN`.
    """
    return jnp.append(environment.init(prompt_P)[1].forced, replies.forced)[:-1]


def chosen_by_the_model(
    environment: Environment, questions_PxB: jax.Array, tokens_TxB: jax.Array
) -> jax.Array:
    """Tells which of these generated tokens are neither padding nor written by the environment."""

    def forced(question_P: jax.Array, tokens_T: jax.Array) -> jax.Array:
        return forced_tokens(environment, question_P, replay(environment, question_P, tokens_T)[0])

    forced_TxB = jax.vmap(forced, 1, 1)(questions_PxB, tokens_TxB)
    return (tokens_TxB != NO_TOKEN) & (forced_TxB == NO_TOKEN)


def trace_of(text_format: Format, problem: Problem, done: Completion) -> dict[str, Any]:
    """Returns what `ask --trace --json` prints for a problem."""
    environment, prompt = text_format.environment, text_format.outline(problem).prompt
    text = () if done.cut_off == FAILED else done.text(text_format)
    reference = text_format.worked(problem)
    ids = [
        np.array([text_format.ids.get(x, STRAY) for x in part], np.int32) for part in (prompt, text)
    ]

    def play(prompt_P: jax.Array, tokens_T: jax.Array) -> Any:
        replies, registers = replay(environment, prompt_P, tokens_T)
        return replies, registers, forced_tokens(environment, prompt_P, replies)

    replies, registers, forced_T = jax.device_get(devices.run_once(play, *ids))

    steps = []
    for index, token in enumerate(text):
        forced = forced_T[index] != NO_TOKEN
        stored = NO_TOKEN if replies.stored is None else int(replies.stored[index])
        cell, kept = (None, None) if stored == NO_TOKEN else cell_and_token(stored)
        steps.append(
            {
                "token": token,
                "writer": (Writer.ENVIRONMENT if forced else Writer.MODEL).value,
                "stored": None if kept is None else text_format.vocabulary[kept],
                **({} if cell is None else {"cell": cell}),
                **{name: int(values[index]) for name, values in registers.items()},
            }
        )
    pairs = enumerate(itertools.zip_longest(text, reference))
    departure = next(({"step": i + 1, "expected": y} for i, (x, y) in pairs if x != y), None)
    return {
        "prompt": text_format.join(prompt),
        "tapes": list(map(list, problem.operands)) if environment.has_tape else None,
        "steps": steps,
        "departure": departure,
        "failure": done.cut_off,
        "correct": done.correct,
    }
