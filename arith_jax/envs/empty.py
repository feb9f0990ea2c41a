"""Plain generation: the model writes every token until its budget is spent."""

import jax

from arith_jax.envs.base import Environment, Reply


class Empty(Environment):
    """Never writes a token, and never ends a rollout."""

    replies = False

    def init(self, prompt_P: jax.Array) -> tuple[None, Reply]:
        return self.step(None, prompt_P[-1])

    def step(self, state: None, token: jax.Array) -> tuple[None, Reply]:
        return None, self.models_turn()
