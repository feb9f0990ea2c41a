"""The position interface. Every hook is optional; attention knows no scheme by name.

`Locator` gives tokens their ids. It has no parameters and sees one example. `PositionScheme`
turns ids into embeddings, rotations or score biases, on a batch in the model's layout.
"""

from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.layout import Layout
from arith_jax.types import NO_TOKEN

Kind = Literal["decoder", "encoder", "cross"]


class Locator:
    """Counts tokens from 0.

    `begin` may read the whole prompt, but `advance` sees one token at a time. Training and
    generation both go through them, so ids cannot look ahead or differ between the two.
    """

    def begin(self, prompt_P: jax.Array, key: jax.Array | None) -> Any:
        """The state before the first token. `key` is random in training and None otherwise."""
        return jnp.int32(0)

    def advance(self, state: Any, token: jax.Array) -> tuple[Any, jax.Array]:
        """The next state, and this token's id."""
        return state + 1, state

    def locate(self, state: Any, tokens_L: jax.Array) -> tuple[Any, jax.Array]:
        """`advance` over a sequence. Padding takes no position and gets id 0."""
        if type(self).advance is Locator.advance:  # Counting needs no loop.
            real_L = tokens_L != NO_TOKEN
            return state + real_L.sum(), jnp.where(real_L, state + jnp.cumsum(real_L) - 1, 0)

        def skipping_padding(state: Any, token: jax.Array) -> tuple[Any, jax.Array]:
            advanced, position = self.advance(state, token)
            is_token = token != NO_TOKEN
            state = jax.tree.map(lambda new, old: jnp.where(is_token, new, old), advanced, state)
            return state, jnp.where(is_token, position, 0)

        return jax.lax.scan(skipping_padding, state, tokens_L)


class Site(NamedTuple):
    """One attention, and the tokens that meet in it."""

    kind: Kind
    layer: int
    query_ids_QxB: jax.Array
    key_ids_KxB: jax.Array
    distances_QxK: jax.Array
    """How many tokens the key lies before the query. It has no meaning in cross-attention."""


class PositionScheme(nn.Module):
    """One instance serves all layers of a model, in the encoder as in the decoder."""

    shape: ModelShape
    layout: Layout

    shares_ids: ClassVar[bool] = False
    """If so, the decoder keeps the encoder's ids, and `rotate` and `score` act in cross-attention.
    If not, its ids start again from 0, and cross-attention compares content alone."""
    counts_items: ClassVar[bool] = False
    """Whether its ids rest on the format's `role` of each token."""
    score_divisor: ClassVar[float] = 1.0
    """Wherever `score` acts, this divides the scores too."""

    @nn.nowrap
    def refusal(self) -> str | None:
        """Why the scheme has no meaning on this layout or shape, if it has none."""
        return None

    @nn.nowrap
    def locator(self) -> Locator:
        return Locator()

    @nn.nowrap
    def capacity(self) -> int | None:
        """The first id that the scheme cannot represent. Reading it ends the generation."""
        return None

    def embed(self, x_DxLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Token embeddings with position added."""
        return x_DxLxB

    def rotate(self, x_HxExLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Queries or keys, transformed before they are cached or compared."""
        return x_HxExLxB

    def score(
        self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array
    ) -> jax.Array | None:
        """A term to add to the scaled attention scores, broadcastable to HxQxKxB."""
        return None
