"""The decoder's cache, which lets generation read each token only once.

A slot is the place for one token's keys and values. A segment is an array of slots. A cache grows
by starting a new segment, and keeps its earlier segments unchanged.
"""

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
    """Whether each slot holds a real token. It is False for padding and for empty slots."""
    length: jax.Array
    """How many tokens have been read."""
    out_of_positions_B: jax.Array
    """Whether each example has had a token whose position id is beyond the scheme's capacity."""
    mask: Mask = struct.field(pytree_node=False)
    encoded: Encoded | None = None
    ring: bool = struct.field(pytree_node=False, default=False)
    """Whether the slots are a ring buffer. A ring takes one token at a time, and each new token
    overwrites the oldest."""
    earlier: tuple[Tokens, ...] = ()
    """The tokens of each earlier segment, oldest first. They precede the tokens in the slots."""
    first: jax.Array | int = 0
    """The index in the text of the first slot's token."""

    @classmethod
    def empty(cls, states: tuple[Any, ...], slots: int, batch: int, mask: Mask) -> Self:
        """Returns a cache that has read no token, and holds the mixers' initial `states`."""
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
        """Records new tokens in the slots. Returns the new cache, and all tokens that it holds.

        This records only the tokens' positions and padding. Each attention writes its own keys and
        values.
        """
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
        """Returns a cache with new, empty slots, in which the current slots are an earlier segment.

        `batch` may be a multiple of the current batch size. Several examples then share each
        current example's keys and values, without copying them.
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
        """Returns a ring buffer that holds only the last `slots` tokens of this cache.

        This cache must be full, `slots` must divide its size, and every mixer must be attention.
        """
        held = self.states, self.positions_KxB, self.attention_mask_KxB
        states, positions, mask = jax.tree.map(lambda x: x[..., -slots:, :], held)
        return self.replace(
            states=states, positions_KxB=positions, attention_mask_KxB=mask, ring=True
        )

    def repeat(self, times: int) -> Self:
        """Returns a decoder-only cache with each example repeated `times` times in a row."""
        return jax.tree.map(lambda x: jnp.repeat(x, times, axis=-1) if jnp.ndim(x) else x, self)

    def rewind(self, length: jax.Array) -> Self:
        """Returns the cache as it was after its first `length` tokens.

        This is valid only if `Decoder.rewinds` is true. The later slots keep their old contents,
        which the causal mask hides. `out_of_positions_B` is reset to False.
        """
        return self.replace(
            length=length, out_of_positions_B=jnp.zeros_like(self.out_of_positions_B)
        )


def _is_state(x: Any) -> bool:
    return isinstance(x, KeyValueCache | Recurrence)
