"""What a block is told beside the stream: its tokens, position scheme, dropout and hooks."""

from collections.abc import Callable
from typing import NamedTuple

import jax

from arith_jax.models.scheme_site import SchemeAtSite
from arith_jax.models.states import KeyValues
from arith_jax.models.tokens import Attend, Mask, Tokens
from arith_jax.nn.layers import Dropout
from arith_jax.positions.base import Kind, PositionScheme

Hook = Callable[[jax.Array, Tokens, Tokens | None], jax.Array]
"""Reads an activation, and gives the one to go on with.

It is also told the activation's tokens and, for attention weights, their keys.
"""
Hooks = Callable[[str], Hook | None]
"""Gives the hook for an activation's name, such as `block_0/resid_pre`, if it has one."""


def no_hooks(name: str) -> None:
    return None


def hooked(hooks: Hooks, name: str, x: jax.Array, tokens: Tokens) -> jax.Array:
    """Applies the hook for this activation, if there is one. `x` may hold only the last tokens."""
    hook = hooks(name)
    return x if hook is None else hook(x, tokens.pick(slice(-x.shape[-2], None)), None)


class Encoded(NamedTuple):
    """Holds the prompt as cross-attention reads it, at each depth of the decoder."""

    seen: tuple[KeyValues, ...]
    tokens: Tokens


class Context(NamedTuple):
    """Describes one application of one block.

    A user's block reads `has_encoder`, `layer` and `depth`, and calls `dropout` and `hook`.
    """

    kind: Kind
    depth: int
    """How many blocks the stream has passed. It counts on through a model's loops."""
    scheme: PositionScheme
    kernel: Attend
    dropper: Dropout
    hooks: Hooks
    mask: Mask
    queries: Tokens
    """The tokens of the stream."""
    keys: Tokens
    """The tokens that they attend to: themselves, and any in the cache."""
    slot: jax.Array | int = 0
    """Where the stream's own keys and values go in the cache."""
    encoded: Encoded | None = None
    last: int | None = None
    """How many tokens at the end of the stream need an output. The block skips the others, from its
    `attention` on. With None, every token needs an output."""

    @property
    def layer(self) -> int:
        """Returns the index of the block whose weights are in use."""
        return self.depth % self.scheme.shape.layers

    @property
    def has_encoder(self) -> bool:
        """Tells whether there is an encoded prompt for `cross` to read."""
        return self.encoded is not None

    def hook(self, name: str, x: jax.Array) -> jax.Array:
        """Names an activation, so that it can be read or replaced. Unused, that costs nothing."""
        return hooked(self.hooks, self._full_name(name), x, self.queries)

    def dropout(self, site: str, x: jax.Array) -> jax.Array:
        """Applies dropout in training. Each site, at each depth, has a mask of its own."""
        stack = "encoder_" if self.kind == "encoder" else ""
        return self.dropper(f"{stack}{site}_{self.depth}", x)

    def scheme_here(self) -> SchemeAtSite:
        """Returns the position scheme's part in this attention."""
        return SchemeAtSite(self.scheme, self.kind, self.layer, self.mask, self.queries)

    def trimmed(self, x: jax.Array) -> jax.Array:
        """Returns the tokens of `x` that need an output: the `last` ones, or all."""
        return x if self.last is None else x[..., -self.last :, :]

    def on_weights(self, attention: str) -> Callable[[jax.Array], jax.Array] | None:
        """Returns the hook and dropout for the weights of the attention of this name, if any.

        None leaves the kernel free never to hold all the weights at once.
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
