"""Plain generation: the model writes every token until its budget is spent."""

import jax
import jax.numpy as jnp

from arith_jax.envs.base import NO_TOKEN, Environment, Reply


class Empty(Environment):
    def init(self, prompt_P: jax.Array) -> tuple[None, Reply]:
        return self.step(None, prompt_P[-1])

    def step(self, state: None, token: jax.Array) -> tuple[None, Reply]:
        return None, Reply(forced=jnp.int32(NO_TOKEN), done=jnp.bool_(False))
