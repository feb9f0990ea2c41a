"""Plain generation that the model ends itself, by writing one token."""

import dataclasses

import jax
import jax.numpy as jnp

from arith_jax.envs.base import NO_TOKEN, Environment, Reply


@dataclasses.dataclass(frozen=True)
class UntilEnd(Environment):
    end: int

    def init(self, prompt_P: jax.Array) -> tuple[None, Reply]:
        return None, Reply(forced=jnp.int32(NO_TOKEN), done=jnp.bool_(False))

    def step(self, state: None, token: jax.Array) -> tuple[None, Reply]:
        return None, Reply(forced=jnp.int32(NO_TOKEN), done=token == self.end)
