"""Plain generation, in which the model writes every token: until its budget or its end token."""

import dataclasses

import jax
import numpy as np

from arith_jax.envs.base import Environment, Reply


class Empty(Environment):
    """Leaves every token to the model, and never ends a rollout."""

    replies = writes = False

    def init(self, prompt_P: jax.Array) -> tuple[None, Reply]:
        return self.step(None, prompt_P[-1])

    def step(self, state: None, token: jax.Array) -> tuple[None, Reply]:
        return None, self.models_turn()


@dataclasses.dataclass(frozen=True)
class UntilEnd(Environment):
    """Ends a rollout at the token `end`, or at any of several."""

    replies = writes = False
    end: int | tuple[int, ...]

    def init(self, prompt_P: jax.Array) -> tuple[None, Reply]:
        return None, self.models_turn()

    def step(self, state: None, token: jax.Array) -> tuple[None, Reply]:
        return None, self.models_turn()._replace(done=(token == np.array(self.end)).any())
