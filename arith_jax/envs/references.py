"""Reference markers. An item after a positional marker is kept, and a reference brings it back."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Environment, Reply
from arith_jax.types import NO_TOKEN


class _State(NamedTuple):
    values: jax.Array
    """For each positional marker, the item that last followed it."""
    previous: jax.Array


@dataclasses.dataclass(frozen=True)
class References(Environment):
    """The vocabulary holds the positional markers in a row, and then a reference to each."""

    fault = "unknown_reference"

    items: int
    """The task's symbols have the ids below this."""
    first: int
    markers: int
    end: int

    def init(self, prompt_P: jax.Array) -> tuple[_State, Reply]:
        values = self._kept(jnp.full(self.markers, NO_TOKEN), prompt_P[:-1], prompt_P[1:])
        return _State(values, prompt_P[-1]), self.models_turn()

    def step(self, state: _State, token: jax.Array) -> tuple[_State, Reply]:
        values = self._kept(state.values, state.previous, token)
        named = token - self.first - self.markers
        forced = jnp.where(named >= 0, values.at[named].get(mode="clip"), NO_TOKEN)
        faulted = (named >= 0) & (forced == NO_TOKEN)
        return _State(values, token), Reply(forced, faulted | (token == self.end), faulted)

    def _kept(self, values: jax.Array, before: jax.Array, token: jax.Array) -> jax.Array:
        defines = (before >= self.first) & (token >= 0) & (token < self.items)
        # A reference's index lies beyond the table too.
        index = jnp.where(defines, before - self.first, self.markers)
        return values.at[index].set(token, mode="drop")
