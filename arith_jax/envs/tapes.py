"""What both tutors share: the operands as tapes, heads that move together, and an output tape."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from arith_jax.envs.base import Environment, Reply
from arith_jax.types import NO_TOKEN


class Tapes(NamedTuple):
    """A tape machine's state."""

    prompt_P: jax.Array
    ends: jax.Array
    """Where in the prompt each operand's last item lies."""
    lengths: jax.Array
    head: jax.Array
    """Counts leftwards from the last item, which is 0. So numbers line up at their units."""
    stored: jax.Array
    """How many symbols the output tape holds."""
    carry: jax.Array
    owed: jax.Array
    """How many tokens the machine has still to write."""

    @property
    def length(self) -> jax.Array:
        return self.lengths.max()

    def moved(self, left: jax.Array, right: jax.Array) -> Self:
        return self._replace(head=self.head + left.astype(jnp.int32) - right.astype(jnp.int32))


def operands_in(prompt_P: jax.Array, items: int, sign: int | None) -> tuple[jax.Array, jax.Array]:
    """Returns where each operand's last item lies, and how many items it has."""
    masks = [(prompt_P >= 0) & (prompt_P < items)]
    if sign is not None:
        second_P = jnp.arange(len(prompt_P)) > jnp.argmax(prompt_P == sign)
        masks = [masks[0] & ~second_P, masks[0] & second_P]
    stacked = jnp.stack(masks)
    return (stacked * jnp.arange(len(prompt_P))).max(axis=1), stacked.sum(axis=1)


@dataclasses.dataclass(frozen=True)
class TapeMachine(Environment):
    """Moves heads over the operands' tapes.

    Each step costs the same at any length: the tapes are only read, and the output only sent.
    """

    fault = "illegal_action"
    has_tape = True

    ids: Mapping[str, int]
    items: int
    """The task's symbols have the ids below this."""
    sign: int | None
    """Between two numbers. None for one list."""
    stride: int
    """2 if a separator follows each item."""
    starts_left: bool

    def init(self, prompt_P: jax.Array) -> tuple[Tapes, Reply]:
        ends, lengths = operands_in(prompt_P, self.items, self.sign)
        head, zero = lengths.max() if self.starts_left else jnp.int32(-1), jnp.int32(0)
        return Tapes(prompt_P, ends, lengths, head, zero, zero, zero), self.models_turn()

    def registers(self, state: Tapes) -> dict[str, jax.Array]:
        return {"head": state.head}

    def _under_heads(self, state: Tapes, blank: int) -> jax.Array:
        cells = state.prompt_P.at[state.ends - self.stride * state.head].get(mode="clip")
        return jnp.where((state.head >= 0) & (state.head < state.lengths), cells, blank)

    def _reply(
        self,
        state: Tapes,
        token: jax.Array,
        legal: jax.Array,
        forced: jax.Array,
        stored: jax.Array,
    ) -> tuple[Tapes, Reply]:
        """Returns the machine's state and reply.

        The heads may go one cell beyond the longest answer, which is all the output holds.
        """
        longest = state.length + (self.sign is not None)
        state = state._replace(stored=state.stored + (stored != NO_TOKEN).astype(jnp.int32))
        halts = token == self.ids["<end>"]
        within = (state.head >= -1) & (state.head <= longest) & (state.stored <= longest)
        faulted = ~((legal | halts) & within)
        forced, stored = (jnp.where(faulted, NO_TOKEN, x) for x in (forced, stored))
        return state, Reply(forced, halts | faulted, faulted, stored)
