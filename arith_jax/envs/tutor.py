"""Qian et al.'s tape machine. It moves, answers `end`, copies, adds and keeps the carry."""

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Reply
from arith_jax.envs.tapes import TapeMachine, Tapes
from arith_jax.types import NO_TOKEN

WORDS = "rmov", "lmov", "cpy", "add", "end", "=F", "=T"


class Tutor(TapeMachine):
    """Carries out the model's actions on the tapes."""

    def step(self, state: Tapes, token: jax.Array) -> tuple[Tapes, Reply]:
        right, left, copies, adds, asks = (token == self.ids[word] for word in WORDS[:5])
        # A last carry counts as one more column.
        on_tape = (state.head >= 0) & (state.head < state.length + state.carry)
        writes = (copies if self.sign is None else adds) & on_tape
        symbol = self._under_heads(state, blank=0).sum() + state.carry
        if self.sign is not None:
            state = state._replace(carry=jnp.where(writes, symbol // 10, state.carry))
            symbol %= 10

        legal = left | right | asks | writes | (state.owed > 0)
        answer = jnp.where(on_tape, self.ids["=F"], self.ids["=T"])
        state = state.moved(left, right)._replace(owed=asks.astype(jnp.int32))
        forced, stored = jnp.where(asks, answer, NO_TOKEN), jnp.where(writes, symbol, NO_TOKEN)
        return self._reply(state, token, legal, forced, stored)

    def registers(self, state: Tapes) -> dict[str, jax.Array]:
        return super().registers(state) | ({} if self.sign is None else {"carry": state.carry})
