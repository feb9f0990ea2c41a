"""The context that a block gets with its input: tokens, position scheme, dropout and hooks."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from arith_jax.models.scheme_site import SchemeAtSite
from arith_jax.models.states import KeyValues
from arith_jax.models.tokens import Attend, Mask, Tokens
from arith_jax.nn.layers import Dropout
from arith_jax.positions.base import Kind, PositionScheme

Hook = Callable[[jax.Array, Tokens, Tokens | None], jax.Array]
"""The type of a function that receives an activation, and returns the array to use in its place.

Its second argument describes the activation's tokens. Its third describes the keys if the
activation is attention weights, and is None otherwise.
"""
Hooks = Callable[[str], Hook | None]
"""The type of a function that returns the hook for an activation's name, such as
`block_0/resid_pre`, or None if that activation has no hook."""


def no_hooks(name: str) -> None:
    return None


def hooked(hooks: Hooks, name: str, x: jax.Array, tokens: Tokens) -> jax.Array:
    """Applies the hook for the activation `name` to `x`, or returns `x` if there is no hook.

    `x` may hold fewer tokens than `tokens` describes. It then holds the last ones.
    """
    hook = hooks(name)
    return x if hook is None else hook(x, tokens.pick(slice(-x.shape[-2], None)), None)


class Encoded(NamedTuple):
    """Holds the encoded prompt: its tokens, and the keys and values for each cross-attention."""

    seen: tuple[KeyValues, ...]
    tokens: Tokens


class Context(NamedTuple):
    """Describes one application of one block to the residual stream.

    The model makes the context, and passes it to each block beside the stream. Your own block reads
    `has_encoder`, `layer` and `depth`, calls `dropout` and `hook`, and passes the context on to its
    mixers. The other members serve the library's own layers.

    Example:
        >>> class Watched(extend.Block):
        ...     def mlp(self, x, context):
        ...         y = super().mlp(context.dropout("mlp_input", x), context)
        ...         y = y / (context.layer + 1)
        ...         return context.hook("mlp_out", y)  # `Run.inspect` lists "block_0/mlp_out".
    """

    kind: Kind
    """Where the context is used. It is "decoder", "encoder", or "cross" within cross-attention."""
    depth: int
    """How many blocks the stream has passed before this one. In a model that loops over its blocks,
    the count goes on through the loops."""
    scheme: PositionScheme
    """The model's position scheme."""
    kernel: Attend
    """The function that computes attention from queries, keys and values."""
    dropper: Dropout
    """The dropout rate and each example's seed, which `dropout` uses."""
    hooks: Hooks
    """A function that returns the hook for an activation's full name, or None if it has no hook."""
    mask: Mask
    """The rule that says which keys each query may see."""
    queries: Tokens
    """The indices, position ids and padding of the tokens in the stream."""
    keys: Tokens
    """The indices, position ids and padding of the tokens that can be attended to. In
    self-attention, those are the stream's own tokens and any in the cache."""
    slot: jax.Array | int = 0
    """The index in the cache at which attention writes the keys and values of the stream's
    tokens."""
    encoded: Encoded | None = None
    """The encoded prompt that cross-attention reads, or None if there is none to read."""
    last: int | None = None
    """How many tokens at the end of the stream need an output. The block skips the others, from its
    `attention` on. With None, every token needs an output."""

    @property
    def layer(self) -> int:
        """Returns the index of the block whose weights are in use, counted from 0.

        It equals `depth`, except that it starts again from 0 in each loop over the blocks.
        """
        return self.depth % self.scheme.shape.layers

    @property
    def has_encoder(self) -> bool:
        """Tells whether there is an encoded prompt, which the block should read with `cross`."""
        return self.encoded is not None

    def hook(self, name: str, x: jax.Array) -> jax.Array:
        """Names an activation, so that `Run.inspect` can read it and `Run.edited` can replace it.

        A hook that nothing reads or replaces costs nothing.

        Args:
            name: The activation's name within the block. Its full name is `block_N/name`, or
                `encoder_N/name` in an encoder, where N is `depth`.
            x: The activation. Its last two axes must be the tokens and the batch.

        Returns:
            The array with which the block must go on. That is `x`, unless an edit replaces it.
        """
        return hooked(self.hooks, self._full_name(name), x, self.queries)

    def dropout(self, site: str, x: jax.Array) -> jax.Array:
        """Applies dropout at the model's rate during training, and does nothing otherwise.

        Args:
            site: A name for this place in the block. Each name, at each depth, has its own random
                mask.
            x: An array with the batch as its last axis.

        Returns:
            An array like `x`. In training, the dropped elements are 0, and the others are divided
            by the probability of being kept.
        """
        stack = "encoder_" if self.kind == "encoder" else ""
        return self.dropper(f"{stack}{site}_{self.depth}", x)

    def scheme_here(self) -> SchemeAtSite:
        """Returns the position scheme, set up for this layer, mask and stream of tokens."""
        return SchemeAtSite(self.scheme, self.kind, self.layer, self.mask, self.queries)

    def trimmed(self, x: jax.Array) -> jax.Array:
        """Returns the last `last` tokens of `x`, which need an output, or all if `last` is None."""
        return x if self.last is None else x[..., -self.last :, :]

    def on_weights(self, attention: str) -> Callable[[jax.Array], jax.Array] | None:
        """Returns a function that applies the hook and dropout to the named attention's weights.

        It returns None if there is neither a hook nor dropout. The kernel then need not hold all
        the attention weights in memory at once.
        """
        hook = self.hooks(self._full_name(f"{attention}/pattern"))
        site = "weights" if attention == "attention" else f"{attention}_weights"

        def on_weights(weights: jax.Array) -> jax.Array:
            if hook is not None:  # It cannot uncover a hidden key, which may be a stale slot.
                weights = hook(weights, self.queries, self.keys)
                weights *= self.mask(self.queries, self.keys)
            return self.dropout(site, weights)

        return on_weights if hook or self.dropper.rate else None

    def _full_name(self, name: str) -> str:
        return f"{'encoder' if self.kind == 'encoder' else 'block'}_{self.depth}/{name}"
