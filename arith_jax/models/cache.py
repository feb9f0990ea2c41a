"""What a decoder keeps of the tokens that it has read, so that it reads each only once."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from arith_jax.models.context import Encoded
from arith_jax.models.states import KeyValueCache, Recurrence, join, write
from arith_jax.models.tokens import Mask, Tokens


class Cache(struct.PyTreeNode):
    """Holds each mixer's state, and tells which token is in each of attention's slots.

    Shorter prompts are padded on the left, so a whole batch fills the same slot at each step. A
    model without attention has no slots.
    """

    states: tuple[Any, ...]
    """The mixers' states, with one entry for each application of a block. An entry is a Flax
    collection, in which each mixer's state lies under that mixer's name."""
    positions_KxB: jax.Array
    attention_mask_KxB: jax.Array
    """False for padding, and for slots that are still empty."""
    length: jax.Array
    """How many tokens have been read."""
    out_of_positions_B: jax.Array
    """Whether a token has come with an id beyond the scheme's capacity."""
    mask: Mask = struct.field(pytree_node=False)
    encoded: Encoded | None = None
    ring: bool = struct.field(pytree_node=False, default=False)
    """If so, it takes one token at a time, each in the slot of the oldest."""
    earlier: tuple[Tokens, ...] = ()
    """The tokens of the segments before the slots."""
    first: jax.Array | int = 0
    """The index in the text of the first slot's token."""

    @classmethod
    def empty(cls, states: tuple[Any, ...], slots: int, batch: int, mask: Mask) -> Self:
        """Returns a cache that has read no token, around the mixers' first states."""
        slots *= any(
            isinstance(x, KeyValueCache) for x in jax.tree.leaves(states, is_leaf=_is_state)
        )
        return cls(
            states=states,
            positions_KxB=jnp.zeros((slots, batch), jnp.int32),
            attention_mask_KxB=jnp.zeros((slots, batch), bool),
            length=jnp.int32(0),
            out_of_positions_B=jnp.zeros(batch, bool),
            mask=mask,
        )

    @property
    def next_slot(self) -> jax.Array:
        """Returns the slot that the next token takes."""
        return (self.length - self.first) % max(len(self.positions_KxB), 1)

    def with_tokens(self, new: Tokens) -> tuple[Self, Tokens]:
        """Returns the cache with these tokens in its slots, and all tokens that it then holds."""
        count, slots = len(new.indices_L), jnp.arange(len(self.positions_KxB))
        if not len(slots):
            return self.replace(length=self.length + count), new
        held = Tokens(
            self.length - (self.length - slots) % len(slots) if self.ring else self.first + slots,
            write(self.positions_KxB, new.positions_LxB, self.next_slot),
            write(self.attention_mask_KxB, new.attention_mask_LxB, self.next_slot),
        )
        indices, *batched = zip(*self.earlier, held, strict=True)
        return self.replace(
            positions_KxB=held.positions_LxB,
            attention_mask_KxB=held.attention_mask_LxB,
            length=self.length + count,
        ), Tokens(jnp.concatenate(indices), *map(join, batched))

    def continued(self, slots: int, batch: int) -> Self:
        """Returns a cache with new, empty slots, in which the present ones are an earlier segment.

        With a larger batch, several examples share each present one, and no key is copied.
        """
        indices = self.first + jnp.arange(len(self.positions_KxB))
        held = (Tokens(indices, self.positions_KxB, self.attention_mask_KxB),) * bool(len(indices))
        states = jax.tree.map(lambda x: x.continued(slots, batch), self.states, is_leaf=_is_state)
        return self.empty(states, slots, batch, self.mask).replace(
            earlier=self.earlier + held,
            first=self.length,
            length=self.length,
            out_of_positions_B=jnp.resize(self.out_of_positions_B, (batch,)),
            encoded=self.encoded,
        )

    def as_ring(self, slots: int) -> Self:
        """Keeps the last slots of a full cache of attention alone, whose size they must divide."""
        held = self.states, self.positions_KxB, self.attention_mask_KxB
        states, positions, mask = jax.tree.map(lambda x: x[..., -slots:, :], held)
        return self.replace(
            states=states, positions_KxB=positions, attention_mask_KxB=mask, ring=True
        )

    def repeat(self, times: int) -> Self:
        """Returns a decoder's cache in which each example stands this many times in a row."""
        return jax.tree.map(lambda x: jnp.repeat(x, times, axis=-1) if jnp.ndim(x) else x, self)

    def rewind(self, length: jax.Array) -> Self:
        """Forgets all but the first tokens, if `Decoder.rewinds`. The mask hides stale slots."""
        return self.replace(
            length=length, out_of_positions_B=jnp.zeros_like(self.out_of_positions_B)
        )


def _is_state(x: Any) -> bool:
    return isinstance(x, KeyValueCache | Recurrence)
