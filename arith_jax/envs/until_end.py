"""Plain generation that the model ends itself, by writing one token."""

import dataclasses

import jax

from arith_jax.envs.base import Environment, Reply


@dataclasses.dataclass(frozen=True)
class UntilEnd(Environment):
    end: int

    def init(self, prompt_P: jax.Array) -> tuple[None, Reply]:
        return None, self._models_turn()

    def step(self, state: None, token: jax.Array) -> tuple[None, Reply]:
        return None, self._models_turn()._replace(done=token == self.end)
