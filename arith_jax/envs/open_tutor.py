"""A tape machine that does no arithmetic: it moves the heads, shows digits and stores digits."""

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Reply, is_digit
from arith_jax.envs.tapes import TapeMachine, Tapes
from arith_jax.types import NO_TOKEN

BLANK = "_"
NOTES = "carry=0", "carry=1"
"""The model's notes to itself. The machine ignores them."""
WORDS = "rmov", "lmov", BLANK, *NOTES


class OpenTutor(TapeMachine):
    """Shows the digits under its heads, and stores the digits that the model writes."""

    def step(self, state: Tapes, token: jax.Array) -> tuple[Tapes, Reply]:
        right, left = token == self.ids["rmov"], token == self.ids["lmov"]
        noted = (token == self.ids[NOTES[0]]) | (token == self.ids[NOTES[1]])
        shown = state.owed > 0
        stored = jnp.where(is_digit(token) & ~shown, token, NO_TOKEN)

        owed = jnp.where(left | right, 2, jnp.maximum(state.owed - 1, 0))
        state = state.moved(left, right)._replace(owed=owed)
        first, second = self._under_heads(state, self.ids[BLANK])
        forced = jnp.select([owed == 2, owed == 1], [first, second], NO_TOKEN)
        legal = left | right | noted | is_digit(token) | shown
        return self._reply(state, token, legal, forced, stored)
