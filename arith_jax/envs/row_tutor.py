"""The open tutor for long multiplication. Each operand has its own head, and the output is reread.

Like the one for addition, it does no arithmetic on digits: it moves heads, shows digits and stores
digits.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Environment, Reply, is_digit
from arith_jax.envs.open_tutor import BLANK
from arith_jax.envs.output_tape import at_cell
from arith_jax.envs.tapes import operands_in
from arith_jax.types import NO_TOKEN

ACTIONS = "row", "lmov", "read"
_NOTED = {"carry": 10, "units": 10, "tens": 9, "sum": 19, "over": 3}
NOTES = tuple(f"{name}={value}" for name, count in _NOTED.items() for value in range(count))
"""The model's notes to itself. The machine ignores them."""


class _State(NamedTuple):
    prompt_P: jax.Array
    ends: jax.Array
    lengths: jax.Array
    heads: jax.Array
    """Each operand's, counted leftwards from its units. The output's head is at their sum."""
    output_P: jax.Array
    filled: jax.Array
    """How many cells of the output hold a digit."""
    owed: jax.Array
    """The next two tokens that the machine writes, or `NO_TOKEN`."""


@dataclasses.dataclass(frozen=True)
class RowTutor(Environment):
    """Runs long multiplication.

    `row` moves the second operand's head and returns the first's. `lmov` moves the first's.
    """

    fault = "illegal_action"
    has_tape = True

    ids: Mapping[str, int]
    sign: int

    def init(self, prompt_P: jax.Array) -> tuple[_State, Reply]:
        operands = operands_in(prompt_P, 10, self.sign)
        heads, owed = jnp.full(2, -1, jnp.int32), jnp.full(2, NO_TOKEN, jnp.int32)
        output_P = jnp.zeros_like(prompt_P)
        return _State(prompt_P, *operands, heads, output_P, jnp.int32(0), owed), self.models_turn()

    def step(self, state: _State, token: jax.Array) -> tuple[_State, Reply]:
        shown, blank = state.owed[0] != NO_TOKEN, self.ids[BLANK]
        new_row, left, reads = (token == self.ids[word] for word in ACTIONS)
        first, second = state.heads
        heads = jnp.stack([jnp.where(new_row, -1, first + left), second + new_row])
        cell, placed = heads.sum(), (heads >= 0).all()

        digits = state.prompt_P.at[state.ends - heads].get(mode="clip")
        a, b = jnp.where((heads >= 0) & (heads < state.lengths), digits, blank)
        kept = state.output_P.at[cell].get(mode="clip")
        replies = [(b, NO_TOKEN), (a, b), (jnp.where(cell < state.filled, kept, blank), NO_TOKEN)]
        owed = jnp.select(
            [new_row, left, reads],
            [jnp.array(reply) for reply in replies],
            jnp.array([state.owed[1], NO_TOKEN]),
        )

        # The tape has no gaps, and room for the longest product.
        has_room = placed & (cell <= state.filled) & (cell < state.lengths.sum())
        stores = is_digit(token) & ~shown & has_room
        output_P = state.output_P.at[cell].set(jnp.where(stores, token, kept), mode="clip")
        filled = jnp.where(stores, jnp.maximum(state.filled, cell + 1), state.filled)

        halts = token == self.ids["<end>"]
        noted = (token >= self.ids[NOTES[0]]) & (token <= self.ids[NOTES[-1]])
        legal = shown | halts | noted | stores | new_row | ((left | reads) & placed)
        faulted = ~(legal & (heads <= state.lengths).all())
        forced = jnp.where(faulted, NO_TOKEN, owed[0])
        stored = jnp.where(stores, at_cell(cell, token), NO_TOKEN)
        state = state._replace(heads=heads, output_P=output_P, filled=filled, owed=owed)
        return state, Reply(forced, halts | faulted, faulted, stored)

    def registers(self, state: _State) -> dict[str, jax.Array]:
        return {"head": state.heads[0], "second_head": state.heads[1]}
