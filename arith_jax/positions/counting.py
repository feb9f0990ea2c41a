"""Ids from an item's place in its number, for `coupled`, `abacus` and `column`."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from arith_jax.config.changed_defaults import CHANGES
from arith_jax.config.keys import StyleKeys
from arith_jax.positions.base import Locator
from arith_jax.positions.layout import Layout, Role

NO_COLUMNS = (
    "it needs each token's column, which this text does not give away as it is written. Use "
    "`plain` for copy and reverse, and `aligned` or `padded` with a reversed answer for numbers"
)


class _State(NamedTuple):
    lengths: jax.Array
    offset: jax.Array
    operand: jax.Array
    """Which number is being read. Those after the last operand are the answer's."""
    items: jax.Array
    """How many it has had so far."""


@dataclasses.dataclass(frozen=True)
class ItemCounter(Locator):
    """Items count from 1 in each number. A marker goes with the next, a separator with the last."""

    layout: Layout
    by_column: bool
    """Counts in the answer's order, and puts signs one before the first item, at 1."""
    shifted: bool = True
    """Adds a random offset in training, so that short problems train every id."""
    margin: int = 0
    """Spare ids below and above those of tests. Offsets train the ids at either end least."""
    test_share: float = 0.0
    """The share of training examples that get the tests' offset in place of a random one."""

    @classmethod
    def offset_by(cls, style: StyleKeys, layout: Layout, by_column: bool) -> Self:
        """Returns a counter with the random offsets that the model's config keys describe."""
        share = style.test_offset_share
        share = CHANGES["model.test_offset_share"].new if share is None else share
        return cls(layout, by_column, margin=style.offset_margin, test_share=share)

    def capacity(self) -> int:
        return 1 + self.by_column + int(self.layout.extents.items[-1]) + 2 * self.margin

    def begin(self, prompt_P: jax.Array, key: jax.Array | None) -> _State:
        lengths, zero = self.layout.operand_lengths(prompt_P), jnp.int32(0)
        if key is None or not self.shifted:
            return _State(lengths, jnp.int32(self.margin), zero, zero)
        items = jnp.array(self.layout.extents.items)
        room = items[-1] - items[lengths.max() - 1] + 2 * self.margin
        offset = jax.random.randint(key, (), 0, room + 1)
        if self.test_share:
            as_in_tests = jax.random.bernoulli(jax.random.fold_in(key, 1), self.test_share)
            offset = jnp.where(as_in_tests, self.margin, offset)
        return _State(lengths, offset, zero, zero)

    def advance(self, state: _State, token: jax.Array) -> tuple[_State, jax.Array]:
        layout, role = self.layout, self.layout.role(token)
        in_number = (role != Role.OTHER) & (role != Role.SIGN)
        in_prompt = state.operand < layout.operand_count
        place = state.items - (role == Role.SEPARATOR).astype(jnp.int32)
        if self.by_column and layout.columns and layout.columns.operands_descend:
            length = state.lengths[jnp.minimum(state.operand, layout.operand_count - 1)]
            place = jnp.where(in_prompt, length - 1 - place, place)
        position = jnp.where(in_number, state.offset + 1 + self.by_column + place, 0)
        if self.by_column:
            position = jnp.where(role == Role.SIGN, state.offset + 1, position)

        count = state.items + (role == Role.ITEM).astype(jnp.int32)
        ends = role == Role.SIGN
        if layout.operand_width:
            ends = in_prompt & (count == layout.operand_width)
        count = jnp.where(ends | ~in_number, 0, count)
        return state._replace(operand=state.operand + ends.astype(jnp.int32), items=count), position
