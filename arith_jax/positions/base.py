"""The position interface. Every hook is optional; attention knows no scheme by name.

`Locator` gives tokens their ids. It has no parameters and sees one example. `PositionScheme`
turns ids into embeddings, rotations, biases or attention weights, on a batch in the model's layout.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.layout import Layout
from arith_jax.types import NO_TOKEN

Kind = Literal["decoder", "encoder", "cross"]
TABLES = "tables"
"""The Flax collection in which a training step keeps what `PositionScheme.once` computes."""


class Locator:
    """Gives each token of one example its position id. The default counts tokens from 0.

    `begin` may read the whole prompt, but `advance` sees one token at a time. Training and
    generation both go through them, so ids cannot look ahead or differ between the two.
    """

    def begin(self, prompt_P: jax.Array, key: jax.Array | None) -> Any:
        """Returns the state before the first token. `key` is random in training, or else None."""
        return jnp.int32(0)

    def advance(self, state: Any, token: jax.Array) -> tuple[Any, jax.Array]:
        """Returns the next state, and this token's id."""
        return state + 1, state

    def locate(self, state: Any, tokens_L: jax.Array) -> tuple[Any, jax.Array]:
        """Applies `advance` to a sequence. Padding takes no position and gets id 0."""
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
    """Describes one attention, and the tokens that meet in it."""

    kind: Kind
    layer: int
    query_ids_QxB: jax.Array
    key_ids_KxB: jax.Array
    distances_QxK: jax.Array
    """How many tokens the key lies before the query. It has no meaning in cross-attention."""
    visible_QxKxB: Any = None
    """False where the mask hides a key, or the key is padding."""
    query_features: Any = None
    key_features: Any = None
    """What the scheme's `features` returned for the queries' tokens, and for the keys'."""
    looks_back: bool = False
    """Whether the mask hides every key that comes after its query."""


class PositionScheme(nn.Module):
    """Tells a model where its tokens stand, through any of the hooks below.

    One instance serves all layers, in the encoder as in the decoder. Name a subclass in
    `model.position`. See docs/extending.md.

    Attributes:
        shape: The model's dimensions.
        layout: What the format tells about its text.
    """

    shape: ModelShape
    layout: Layout

    shares_ids: ClassVar[bool] = False
    """If so, the decoder keeps the encoder's ids, and `rotate` and `score` act in cross-attention.
    If not, its ids start again from 0, and cross-attention compares content alone."""
    causal: ClassVar[bool] = False
    """Whether it reads the keys between each key and its query. Keys then come in the text's order,
    and an encoder is refused."""
    counts_items: ClassVar[bool] = False
    """Whether its ids rest on the format's `role` of each token."""
    has_tables: ClassVar[bool] = False
    """Whether it calls `once`, for work that is the same for every example."""
    score_divisor: ClassVar[float] = 1.0
    """Wherever `score` acts, this divides the scores too."""

    @nn.nowrap
    def refusal(self) -> str | None:
        """Returns why the scheme has no meaning on this layout or shape, if it has none."""
        return None

    @nn.nowrap
    def locator(self) -> Locator:
        """Returns what gives tokens their ids."""
        return Locator()

    @nn.nowrap
    def capacity(self) -> int | None:
        """Returns the first id that the scheme cannot represent. Reading it ends the generation."""
        return None

    @nn.nowrap
    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """Returns `compute()`, which must depend on the weights alone. Set `has_tables` to use it.

        A training step computes it once, when `score` is first called with all of a text's keys,
        and gives the same result to each later call and to every microbatch.
        """
        if self.has_variable(TABLES, name):
            return self.get_variable(TABLES, name)
        table = compute()
        if self.keeps(name):
            self.put_variable(TABLES, name, table)
        return table

    @nn.nowrap
    def keeps(self, name: str) -> bool:
        """Tells whether `once` keeps its result under this name, as it does in a training step."""
        is_filling = self.is_mutable_collection(TABLES) and not self.is_initializing()
        return is_filling or self.has_variable(TABLES, name)

    def embed(self, x_DxLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Returns the token embeddings with position added."""
        return x_DxLxB

    def rotate(self, x_HxExLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Transforms queries and keys alike, before they are cached or compared."""
        return x_HxExLxB

    def rotate_queries(self, x_HxExLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Transforms the queries alone. The default is `rotate`."""
        return self.rotate(x_HxExLxB, positions_LxB)

    def rotate_keys(self, x_HxExLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Transforms the keys alone. The default is `rotate`."""
        return self.rotate(x_HxExLxB, positions_LxB)

    def features(self, site: Site, x_DxLxB: jax.Array) -> Any:
        """Returns what to keep beside each token's key, from that token's input to the attention.

        That is an array whose last axes are LxB, or a tree of them. `score` and `weigh` find it in
        their site, with zeros for padding.
        """
        return None

    def score(
        self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array
    ) -> jax.Array | None:
        """Returns a term to add to the scaled attention scores, broadcastable to HxQxKxB."""
        return None

    def weigh(self, site: Site, scores_HxQxKxB: jax.Array) -> jax.Array:
        """Turns the scores into attention weights. Hidden keys score -1e30, and then weigh 0."""
        return jax.nn.softmax(scores_HxQxKxB, axis=2)


ATTENTION_HOOKS = "rotate", "rotate_queries", "rotate_keys", "features", "score", "weigh"


def overrides(scheme: type[PositionScheme], *hooks: str) -> bool:
    """Tells whether the scheme defines any of these hooks."""
    return any(getattr(scheme, name) is not getattr(PositionScheme, name) for name in hooks)
