"""Environments without a tutor: for plain generation, and for tagging."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.envs.base import Environment, Reply
from arith_jax.types import NO_TOKEN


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


class _State(NamedTuple):
    prompt_P: jax.Array
    place: jax.Array
    """Where the token stands whose label comes next."""


@dataclasses.dataclass(frozen=True)
class Unlabelled(Environment):
    """Writes `blank` as the label of each of these input tokens, so that none is scored."""

    replies = False
    tokens: tuple[int, ...]
    blank: int

    def init(self, prompt_P: jax.Array) -> tuple[_State, Reply]:
        return self._at(_State(prompt_P, (prompt_P == NO_TOKEN).sum()))

    def step(self, state: _State, token: jax.Array) -> tuple[_State, Reply]:
        return self._at(state._replace(place=state.place + 1))

    def _at(self, state: _State) -> tuple[_State, Reply]:
        token = state.prompt_P.at[state.place].get(mode="fill", fill_value=NO_TOKEN)
        is_blank = (token == jnp.array(self.tokens, jnp.int32)).any()
        forced = jnp.where(is_blank, self.blank, NO_TOKEN).astype(jnp.int32)
        return state, self.models_turn()._replace(forced=forced)
