"""What attention is told about tokens, beside their vectors."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

KEY_AXIS = 2
"""The axis of the keys in keys, values and scores alike: HxExKxB and HxQxKxB."""


class Tokens(NamedTuple):
    """Query or key tokens, with their positions and padding mask."""

    indices_L: jax.Array
    """Where each stands in the text, padding included. The batch shares them."""
    positions_LxB: jax.Array
    """The ids that the position scheme gave them."""
    attention_mask_LxB: jax.Array
    """False for padding."""

    def pick(self, index: slice | jax.Array) -> "Tokens":
        return Tokens(*(x[index] for x in self))

    def distances_to(self, keys: "Tokens") -> jax.Array:
        """How many tokens each key lies before each of these queries, QxK."""
        return self.indices_L[:, None] - keys.indices_L


class Heads(NamedTuple):
    """Queries or keys: a vector for each head, and the tokens that they belong to."""

    vectors_HxExLxB: jax.Array
    tokens: Tokens

    def pick(self, index: slice | jax.Array) -> "Heads":
        return Heads(self.vectors_HxExLxB[:, :, index], self.tokens.pick(index))


class Mask(NamedTuple):
    """Which keys a query may see. No query sees padding.

    It is a rule and not an array, so that a kernel can apply it to a few queries at a time.
    """

    causal: bool = False
    window: int = 0
    """If causal: how many tokens a query sees, its own included. With 0, it sees all."""
    prefix: int = 0
    """If causal: how many first tokens every query sees, even those after it."""

    def __call__(self, queries: Tokens, keys: Tokens) -> jax.Array:
        """True where a key is visible. It broadcasts to QxKxB."""
        if not self.causal:
            return keys.attention_mask_LxB
        distances_QxK = queries.distances_to(keys)
        in_reach = distances_QxK >= 0
        if self.prefix:
            in_reach |= keys.indices_L < self.prefix
        if self.window:
            in_reach &= distances_QxK < self.window
        return jnp.logical_and(in_reach[..., None], keys.attention_mask_LxB)


Bias = Callable[[Heads, Heads], jax.Array]
"""From queries and keys, a position scheme's term for their scores. It broadcasts to HxQxKxB."""
Attend = Callable[..., jax.Array]
"""`transformer.attend`, or a kernel that takes the same arguments and gives the same result."""
