"""The descriptions of tokens that attention takes: indices, position ids, padding and masks."""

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
    """Each token's index in the text, counting padding. All examples of a batch share the
    indices."""
    positions_LxB: jax.Array
    """Each token's position id, which the position scheme assigned."""
    attention_mask_LxB: jax.Array
    """True for real tokens, and False for padding."""

    @classmethod
    def of(
        cls, tokens_LxB: jax.Array, positions_LxB: jax.Array, first: jax.Array | int = 0
    ) -> "Tokens":
        """Describes consecutive tokens, which start at the index `first` in the text."""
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
    """The features that the position scheme computed for each token, as arrays whose last axes are
    LxB. It is None if the scheme has none."""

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
    """How many tokens a query sees, its own included. With 0, there is no such limit. It applies
    only to a causal mask."""
    prefix: int = 0
    """How many tokens at the start of the text are visible even to the queries before them. It
    applies only to a causal mask."""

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
"""The type of a function that takes queries and keys, and returns a position scheme's bias for
their scores. The bias broadcasts to HxQxKxB."""
Weigh = Callable[[Heads, Heads, jax.Array], jax.Array]
"""The type of a function that replaces the softmax. It takes queries, keys and their masked scores,
and returns the attention weights."""
Attend = Callable[..., jax.Array]
"""The type of `attention.attend`, and of the kernels that compute the same result from the same
arguments."""
