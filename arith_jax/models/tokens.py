"""What attention is told about tokens, beside their vectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.types import NO_TOKEN

KEY_AXIS = 2
"""The axis of the keys in keys, values and scores alike: HxExKxB and HxQxKxB."""


class Tokens(NamedTuple):
    """Describes query or key tokens: where they stand, and which of them are padding."""

    indices_L: jax.Array
    """Where each stands in the text, padding included. The batch shares them."""
    positions_LxB: jax.Array
    """The ids that the position scheme gave them."""
    attention_mask_LxB: jax.Array
    """False for padding."""

    @classmethod
    def of(
        cls, tokens_LxB: jax.Array, positions_LxB: jax.Array, first: jax.Array | int = 0
    ) -> "Tokens":
        """Describes consecutive tokens, of which the first has this index in the text."""
        return cls(first + jnp.arange(len(tokens_LxB)), positions_LxB, tokens_LxB != NO_TOKEN)

    def pick(self, index: slice | jax.Array) -> "Tokens":
        return Tokens(*(x[index] for x in self))

    def distances_to(self, keys: "Tokens") -> jax.Array:
        """Returns how many tokens each key lies before each of these queries, QxK."""
        return self.indices_L[:, None] - keys.indices_L


class Heads(NamedTuple):
    """Holds queries or keys: a vector for each head, and the tokens that they belong to."""

    vectors_HxExLxB: jax.Array
    tokens: Tokens
    features: Any = None
    """What the position scheme keeps of each token: arrays whose last axes are LxB."""

    def pick(self, index: slice | jax.Array) -> "Heads":
        held = self.vectors_HxExLxB, self.features
        vectors, features = jax.tree.map(lambda x: x[..., index, :], held)
        return Heads(vectors, self.tokens.pick(index), features)


class Mask(NamedTuple):
    """Tells which keys a query may see. No query sees padding.

    It is a rule and not an array, so that a kernel can apply it to a few queries at a time.
    """

    causal: bool = False
    window: int = 0
    """If causal: how many tokens a query sees, its own included. With 0, it sees all."""
    prefix: int = 0
    """If causal: how many first tokens every query sees, even those after it."""

    def __call__(self, queries: Tokens, keys: Tokens) -> jax.Array:
        """Returns True where a key is visible. It broadcasts to QxKxB."""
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
Weigh = Callable[[Heads, Heads, jax.Array], jax.Array]
"""From queries, keys and their masked scores, the weights that replace the softmax's."""
Attend = Callable[..., jax.Array]
"""`attention.attend`, or a kernel that takes the same arguments and gives the same result."""
