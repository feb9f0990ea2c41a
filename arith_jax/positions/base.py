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
    """Gives each token of one example its position id. By default, it counts the tokens from 0.

    To number tokens in another way, override `begin` and `advance`, and return an instance from
    `PositionScheme.locator`. A locator has no weights, and its methods are pure JAX functions.

    `begin` may read the whole prompt, but `advance` sees one token at a time. Training and
    generation both use these two methods, so an id cannot depend on a later token of the output,
    and ids are computed in the same way in both.

    Example:
        >>> class Pairs(extend.Locator):  # Two tokens in a row share an id.
        ...     def advance(self, state, token):
        ...         return state + 1, state // 2
        >>> locator, tokens = Pairs(), jnp.array([3, 4, 9, 7])
        >>> state, ids = locator.locate(locator.begin(tokens, None), tokens)  # ids is [0, 0, 1, 1].
    """

    def begin(self, prompt_P: jax.Array, key: jax.Array | None) -> Any:
        """Computes the locator's state before the first token of the prompt.

        Args:
            prompt_P: The token ids of one prompt, padded on the left with `NO_TOKEN`.
            key: A JAX random key in training, from which to draw a random offset, for example. At
                test time, the key is None.

        Returns:
            The state that `advance` gets with the first token, which is any tree of arrays. The
            default is the integer 0.
        """
        return jnp.int32(0)

    def advance(self, state: Any, token: jax.Array) -> tuple[Any, jax.Array]:
        """Gives one token its position id.

        The library passes the prompt's tokens and then the output's tokens, in order. Padding does
        not change the state.

        Args:
            state: The state that `begin` or the previous call of `advance` returned.
            token: The token's id in the vocabulary, as a scalar.

        Returns:
            The next state, and the token's position id as an integer scalar.
        """
        return state + 1, state

    def locate(self, state: Any, tokens_L: jax.Array) -> tuple[Any, jax.Array]:
        """Gives position ids to a sequence of tokens, by applying `advance` to each in turn.

        Args:
            state: The state before the first of these tokens.
            tokens_L: The tokens' ids in the vocabulary, with `NO_TOKEN` for padding.

        Returns:
            The state after the last token, and the position id of each token. Padding leaves the
            state unchanged, and gets the id 0.
        """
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
    """Tells a position scheme which attention is calling it, and describes the queries and keys.

    The hooks `features`, `score` and `weigh` of a `PositionScheme` get a site. In the names of the
    arrays, Q counts the queries, K the keys and B the examples of the batch. A site may cover only
    some of a text's queries and keys, as it does during generation.

    Example:
        >>> class Nearby(extend.PositionScheme):  # Prefers keys whose id is near the query's.
        ...     def score(self, site, queries, keys):
        ...         gaps_QxKxB = site.query_ids_QxB[:, None] - site.key_ids_KxB
        ...         return -0.5 * abs(gaps_QxKxB)[None]
    """

    kind: Kind
    """The kind of attention, which is "decoder", "encoder" or "cross".

    To give each attention its own weights, name the weights after `kind` and `layer`.
    """
    layer: int
    """The index of the layer that the attention belongs to, counted from 0.

    In a model that loops over its layers, the index starts again from 0 in each loop.
    """
    query_ids_QxB: jax.Array
    """The position id that the scheme's `Locator` gave each query."""
    key_ids_KxB: jax.Array
    """The position id that the scheme's `Locator` gave each key."""
    distances_QxK: jax.Array
    """The number of tokens by which each key lies before each query, whatever their ids are.

    The distance is negative for a key that comes after the query. It has no meaning in
    cross-attention.
    """
    visible_QxKxB: Any = None
    """Whether each query may see each key. It is False for a masked key, and for a padding key."""
    query_features: Any = None
    """What `PositionScheme.features` returned for the queries' tokens, or else None."""
    key_features: Any = None
    """What `PositionScheme.features` returned for the keys' tokens, or else None."""
    looks_back: bool = False
    """Whether the attention's mask hides every key that comes after its query."""


class PositionScheme(nn.Module):
    """Tells a model where its tokens stand, through hooks into the embedding and the attention.

    Subclass `PositionScheme`, override any of its hooks, and name the subclass in the config key
    `model.position` as `package.module:Name`. Every hook is optional. A scheme is a Flax module, so
    it may have weights. One instance serves all layers, in the encoder as in the decoder.

    Arrays have the batch last, and the end of an array's name lists its axes. D is the model's
    width, H the number of heads, E the width of a head, and B the batch. L counts tokens, Q counts
    queries, and K counts keys. docs/extending.md has more on writing a scheme.

    Example:
        >>> class Fading(extend.PositionScheme):  # Each head learns how fast attention fades.
        ...     @nn.compact
        ...     def score(self, site, queries, keys):
        ...         name = f"{site.kind}_{site.layer}"
        ...         rates = self.param(name, nn.initializers.zeros, (self.shape.heads,))
        ...         return -rates[:, None, None, None] * abs(site.distances_QxK)[None, :, :, None]
    """

    shape: ModelShape
    """The model's dimensions, such as `shape.width`, `shape.heads` and `shape.head_width`."""
    layout: Layout
    """The format's description of its text, such as the `Role` of each token id and the columns."""

    shares_ids: ClassVar[bool] = False
    """Whether the two halves of an encoder-decoder model share one set of position ids.

    If True, the decoder's tokens keep the ids that the locator gave them, and the scheme's hooks
    also act in cross-attention. If False, the decoder's ids start again from 0, and cross-attention
    compares content alone.
    """
    causal: ClassVar[bool] = False
    """Whether the scheme reads the keys that lie between a key and its query.

    If True, the hooks get the keys in the order of the text, and a model with an encoder is
    refused.
    """
    counts_items: ClassVar[bool] = False
    """Whether the scheme's position ids depend on the `Role` that the format gives each token."""
    has_tables: ClassVar[bool] = False
    """Whether the scheme calls `once`, for work that is the same for every example."""
    score_divisor: ClassVar[float] = 1.0
    """The number by which attention scores are divided, wherever `score` returns a term.

    It divides both that term and the scaled product of the query and the key.
    """

    @nn.nowrap
    def refusal(self) -> str | None:
        """Checks that the scheme has a meaning for this model's `shape` and this format's `layout`.

        Returns:
            The reason why the scheme does not fit, which the user is shown, or None if it fits.
        """
        return None

    @nn.nowrap
    def locator(self) -> Locator:
        """Chooses how tokens get their position ids.

        Returns:
            The `Locator` whose ids the hooks receive. The default counts the tokens from 0.
        """
        return Locator()

    @nn.nowrap
    def capacity(self) -> int | None:
        """States how many position ids the scheme can represent, such as the size of its table.

        Generation stops when the model reads a token whose id is too large. The output then counts
        as a mistake of the kind `out_of_positions`.

        Returns:
            The first id that the scheme cannot represent. The default is None, for no limit.
        """
        return None

    @nn.nowrap
    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """Computes a value that depends on the weights alone, only once in each training step.

        Call this method from `score`, and set `has_tables` on the scheme. A training step computes
        the value when `score` is first called with all of a text's keys. It gives the same value to
        each later call, and to every microbatch. Outside training, each call computes the value.

        Args:
            name: The name under which the value is kept. Different values need different names,
                so include the site's `kind` and `layer` if each attention has its own value.
            compute: A function without arguments that computes the value. The value must not
                depend on the examples.

        Returns:
            The result of `compute()`.
        """
        if self.has_variable(TABLES, name):
            return self.get_variable(TABLES, name)
        table = compute()
        if self.keeps(name):
            self.put_variable(TABLES, name, table)
        return table

    @nn.nowrap
    def keeps(self, name: str) -> bool:
        """Tells whether `once` keeps a value for later calls, as it does in a training step.

        Args:
            name: The name that is passed to `once`.

        Returns:
            True if the value is kept already, or will be kept when `once` computes it.
        """
        is_filling = self.is_mutable_collection(TABLES) and not self.is_initializing()
        return is_filling or self.has_variable(TABLES, name)

    def embed(self, x_DxLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Adds position information to the token embeddings, before the first layer.

        Args:
            x_DxLxB: The token embeddings.
            positions_LxB: The position id of each token.

        Returns:
            The new embeddings, in the same shape. By default, they are unchanged.
        """
        return x_DxLxB

    def rotate(self, x_HxExLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Transforms queries and keys by their positions, as RoPE does.

        The queries and the keys are transformed alike, before they are cached or compared. To treat
        them differently, override `rotate_queries` and `rotate_keys`.

        Args:
            x_HxExLxB: The queries or the keys of one attention.
            positions_LxB: The position id of each token.

        Returns:
            The transformed vectors, in the same shape. By default, they are unchanged.
        """
        return x_HxExLxB

    def rotate_queries(self, x_HxExLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Transforms the queries by their positions, before they are compared with the keys.

        Args:
            x_HxExLxB: The queries of one attention.
            positions_LxB: The position id of each query.

        Returns:
            The transformed queries, in the same shape. The default is the result of `rotate`.
        """
        return self.rotate(x_HxExLxB, positions_LxB)

    def rotate_keys(self, x_HxExLxB: jax.Array, positions_LxB: jax.Array) -> jax.Array:
        """Transforms the keys by their positions, before they are cached or compared with queries.

        Args:
            x_HxExLxB: The keys of one attention.
            positions_LxB: The position id of each key.

        Returns:
            The transformed keys, in the same shape. The default is the result of `rotate`.
        """
        return self.rotate(x_HxExLxB, positions_LxB)

    def features(self, site: Site, x_DxLxB: jax.Array) -> Any:
        """Computes values for each token, such as a forget gate, that are cached beside its key.

        `score` and `weigh` find the values in their site, as `query_features` and `key_features`.
        The values of padding are replaced by zeros.

        Args:
            site: The attention that is calling. Its queries and its keys are both these tokens.
            x_DxLxB: Each token's input to that attention.

        Returns:
            An array whose last two axes are L and B, or a tree of such arrays. The default is
            None.
        """
        return None

    def score(
        self, site: Site, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array
    ) -> jax.Array | None:
        """Computes a bias that is added to the scaled attention scores, as ALiBi does.

        Args:
            site: The attention that is calling, with the ids and distances of its queries and
                keys.
            queries_HxExQxB: The queries, after `rotate_queries`.
            keys_HxExKxB: The keys, after `rotate_keys`.

        Returns:
            An array that broadcasts to HxQxKxB, or None for no bias in this attention. The default
            is None.
        """
        return None

    def weigh(self, site: Site, scores_HxQxKxB: jax.Array) -> jax.Array:
        """Turns attention scores into attention weights, in place of the softmax.

        Args:
            site: The attention that is calling, with the ids and distances of its queries and
                keys.
            scores_HxQxKxB: The scaled scores, with any bias from `score` added. A key that the
                query may not see has the score -1e30.

        Returns:
            The weights, in the same shape. The library then sets the weight of each hidden key to
            0. The default is the softmax over the keys.
        """
        return jax.nn.softmax(scores_HxQxKxB, axis=2)


ATTENTION_HOOKS = "rotate", "rotate_queries", "rotate_keys", "features", "score", "weigh"


def overrides(scheme: type[PositionScheme], *hooks: str) -> bool:
    """Tells whether the scheme defines any of these hooks."""
    return any(getattr(scheme, name) is not getattr(PositionScheme, name) for name in hooks)
