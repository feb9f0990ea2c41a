"""What a block is given beside the residual stream, so that its own code is only equations."""

import dataclasses
from collections.abc import Callable

import jax
from flax import linen as nn

from arith_jax.models.cache import KeyValues, join, write
from arith_jax.models.tokens import KEY_AXIS, Attend, Bias, Heads, Mask, Tokens
from arith_jax.nn.layers import Dropout
from arith_jax.positions.base import Kind, PositionScheme, Site

Hook = Callable[[jax.Array, Tokens, Tokens | None], jax.Array]
"""Reads an activation, and gives the one to go on with.

It is also told the activation's tokens and, for attention weights, their keys.
"""
Hooks = Callable[[str], Hook | None]
"""Gives the hook for an activation's name, such as `block_0/resid_pre`, if it has one."""


def no_hooks(name: str) -> None:
    return None


def hooked(hooks: Hooks, name: str, x: jax.Array, tokens: Tokens) -> jax.Array:
    """The activation may cover only the last of the tokens."""
    hook = hooks(name)
    return x if hook is None else hook(x, tokens.pick(slice(-x.shape[-2], None)), None)


@dataclasses.dataclass
class Context:
    """One application of one block: its tokens, cache, position scheme, dropout and hooks."""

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
    cached: KeyValues | None = None
    slot: jax.Array | int = 0
    """Where the stream's own keys and values go in `cached`."""
    earlier: tuple[KeyValues, ...] = ()
    """The cache's segments before `cached`."""
    encoded: tuple[KeyValues, Tokens] | None = None
    """The prompt, as this block's cross-attention reads it."""
    last: int | None = None
    """If set, only this many last tokens need an output."""
    remat: bool = False
    """If so, the gradient computes the block's activations again, and they need no memory."""
    joined: KeyValues | None = None
    """The cache with the stream's own keys and values, once the block has attended."""
    _has_attended: bool = False

    @property
    def layer(self) -> int:
        """Which block's weights are in use."""
        return self.depth % self.scheme.shape.layers

    @property
    def has_encoder(self) -> bool:
        return self.encoded is not None

    @property
    def attention(self) -> str:
        """The attention's name within its block."""
        return "cross" if self.kind == "cross" else "attention"

    def hook(self, name: str, x: jax.Array) -> jax.Array:
        """Names an activation, so that it can be read or replaced. Unused, that costs nothing."""
        return hooked(self.hooks, self._full_name(name), x, self.queries)

    def dropout(self, site: str, x: jax.Array) -> jax.Array:
        """Dropout in training. Each site, at each depth, has a mask of its own."""
        stack = "encoder_" if self.kind == "encoder" else ""
        return self.dropper(f"{stack}{site}_{self.depth}", x)

    def rotate(self, x_HxExLxB: jax.Array) -> jax.Array:
        """The stream's queries or keys, as the position scheme transforms them."""
        if not self._sees_positions:
            return x_HxExLxB
        return self.scheme.rotate(x_HxExLxB, self.queries.positions_LxB)

    def join_cache(self, new: KeyValues) -> KeyValues:
        """The keys and values of all the `keys` tokens, given those of the stream."""
        if self._has_attended:
            raise ValueError("A block may call its attention only once: it has one cache.")
        self._has_attended = True
        if self.joined is None and self.cached is not None:
            new = jax.tree.map(lambda old, x: write(old, x, self.slot, KEY_AXIS), self.cached, new)
        self.joined = self.joined or new
        return jax.tree.map(lambda *parts: join(parts, KEY_AXIS), *self.earlier, self.joined)

    def across(self) -> tuple[KeyValues, "Context"]:
        """The encoded prompt, and the context in which cross-attention reads it."""
        if self.encoded is None:
            raise ValueError("A block may call `cross` only if `context.has_encoder`.")
        encoded, prompt = self.encoded
        return encoded, dataclasses.replace(self, kind="cross", keys=prompt, mask=Mask())

    def attend(
        self, queries_HxExQxB: jax.Array, keys_HxExKxB: jax.Array, values: jax.Array, scale: float
    ) -> jax.Array:
        """Calls the kernel with the scheme's bias, the mask, and the weights' dropout and hook."""
        queries, keys = Heads(queries_HxExQxB, self.queries), Heads(keys_HxExKxB, self.keys)
        bias = self._bias(queries, keys)
        if bias is not None:
            scale /= self.scheme.score_divisor
        return self.kernel(queries, keys, values, bias, self.mask, scale, self._on_weights())

    def apply(self, block: nn.Module, x: jax.Array) -> jax.Array:
        """The block's output, for all tokens or the `last` ones."""
        if self.remat:
            return self._rematerialized(block, x)
        output = block(x, self)
        if self.last in (None, x.shape[1]):
            return output
        # The earlier tokens were needed only for their keys and values, so XLA drops the rest of
        # the call above. Any block is trimmed in this way, without knowing of it.
        last = slice(-self.last, None)
        trimmed = dataclasses.replace(self, queries=self.queries.pick(last), _has_attended=False)
        return block(x[:, last], trimmed)

    def _rematerialized(self, block: nn.Module, x: jax.Array) -> jax.Array:
        """It leaves nothing in the cache, so it is for training alone."""
        # Flax lets no bound module into a transformation.
        (block, weights), (scheme, scheme_weights) = block.unbind(), self.scheme.unbind()

        def forward(x: jax.Array) -> jax.Array:
            inner = dataclasses.replace(self, scheme=scheme.bind(scheme_weights), remat=False)
            return inner.apply(block.bind(weights), x)

        return jax.checkpoint(forward)(x)

    @property
    def _sees_positions(self) -> bool:
        return self.kind != "cross" or self.scheme.shares_ids

    def _full_name(self, name: str) -> str:
        return f"{'encoder' if self.kind == 'encoder' else 'block'}_{self.depth}/{name}"

    def _bias(self, queries: Heads, keys: Heads) -> Bias | None:
        def score(scheme: PositionScheme, queries: Heads, keys: Heads) -> jax.Array | None:
            ids = queries.tokens.positions_LxB, keys.tokens.positions_LxB
            site = Site(self.kind, self.layer, *ids, queries.tokens.distances_to(keys.tokens))
            return scheme.score(site, queries.vectors_HxExLxB, keys.vectors_HxExLxB)

        # This call tells whether the scheme has a bias here, and creates its weights.
        if not self._sees_positions or score(self.scheme, queries, keys) is None:
            return None
        unbound, variables = self.scheme.unbind()  # Flax lets no bound module into a loop.

        def bias(queries: Heads, keys: Heads) -> jax.Array:
            term = score(unbound.bind(variables), queries, keys)
            return jax.numpy.atleast_1d(term) / self.scheme.score_divisor  # type: ignore[arg-type]

        return bias

    def _on_weights(self) -> Callable[[jax.Array], jax.Array] | None:
        """None leaves the kernel free never to hold all the weights at once."""
        hook = self.hooks(self._full_name(f"{self.attention}/pattern"))
        site = "cross_weights" if self.kind == "cross" else "weights"

        def on_weights(weights: jax.Array) -> jax.Array:
            if hook is not None:  # It cannot uncover a hidden key, which may be a stale slot.
                weights = hook(weights, self.queries, self.keys) * self.mask(
                    self.queries, self.keys
                )
            return self.dropout(site, weights)

        return on_weights if hook or self.dropper.rate else None
