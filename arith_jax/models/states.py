"""What mixers remember between tokens. Every array has the batch as its last axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

_TOKEN_AXIS = -2


class KeyValues(NamedTuple):
    """Holds one attention's keys and values for some tokens."""

    keys_HxExKxB: jax.Array
    values_HxExKxB: jax.Array
    features: Any = None
    """The features that the position scheme caches for each token, as arrays whose last axes are
    KxB. It is None if the scheme has none."""

    def blank(self, slots: int, batch: int) -> "KeyValues":
        """Returns zeros in place of each array, sized for `slots` tokens and `batch` examples."""
        return jax.tree.map(lambda x: jnp.zeros((*x.shape[:-2], slots, batch), x.dtype), self)


class KeyValueCache(NamedTuple):
    """Holds one attention's cached keys and values.

    New tokens are written into `slots`, which has a fixed size. `earlier` holds the segments that
    were filled before it, oldest first.

    An earlier segment's batch size may be a divisor of the batch size of `slots`. Example i then
    reads that segment's example i mod its batch size.
    """

    slots: KeyValues
    earlier: tuple[KeyValues, ...] = ()

    def with_tokens(self, new: KeyValues, start: jax.Array | int) -> "KeyValueCache":
        """Returns the cache with these tokens written from the slot `start` on."""
        return self._replace(slots=jax.tree.map(lambda a, b: write(a, b, start), self.slots, new))

    def joined(self) -> KeyValues:
        """Returns the keys and values of all segments."""
        return jax.tree.map(lambda *parts: join(parts), *self.earlier, self.slots)

    def continued(self, slots: int, batch: int) -> "KeyValueCache":
        """Returns a cache with new, empty slots. The current slots become an earlier segment."""
        held = (self.slots,) if self.slots.keys_HxExKxB.size else ()
        return KeyValueCache(self.slots.blank(slots, batch), self.earlier + held)


class Recurrence(NamedTuple):
    """Holds a recurrent mixer's state, whose size does not depend on the text's length."""

    values: Any

    def continued(self, slots: int, batch: int) -> "Recurrence":
        """Returns the state tiled to `batch` examples, a multiple of the current batch size.

        Example i starts from the state of example i mod the current size. `slots` is ignored.
        """
        return jax.tree.map(lambda x: _tiled(x, batch), self)


def join(parts: Sequence[jax.Array]) -> jax.Array:
    """Concatenates a cache's segments along the tokens.

    Each segment is first tiled to the batch size of the last segment.
    """
    return jnp.concatenate([_tiled(x, parts[-1].shape[-1]) for x in parts], _TOKEN_AXIS)


def write(slots: jax.Array, new: jax.Array, start: jax.Array | int) -> jax.Array:
    """Returns the slots with the new tokens in them, from `start` on."""
    if new.shape == slots.shape:
        return new
    return jax.lax.dynamic_update_slice_in_dim(slots, new, start, slots.ndim + _TOKEN_AXIS)


def _tiled(x: jax.Array, batch: int) -> jax.Array:
    return jnp.tile(x, batch // x.shape[-1])
