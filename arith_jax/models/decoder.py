"""The decoder-only model: a `Transformer` that reads its text through a key-value cache."""

from typing import Any, ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.models.cache import Cache, join_tokens
from arith_jax.models.context import Context, hooked
from arith_jax.models.kernels.blocks import round_slots
from arith_jax.models.tokens import Mask, Tokens
from arith_jax.models.transformer import Transformer
from arith_jax.nn.layers import NO_DROPOUT, Dropout
from arith_jax.positions.base import Kind, Locator
from arith_jax.runtime import backend
from arith_jax.runtime.tuning import MAX_QUERIES
from arith_jax.types import NO_TOKEN


class Shared(NamedTuple):
    """The prefixes of a batch: prompt i starts as prompt i mod `prefixes` does."""

    tokens: int
    prefixes: int = 1


class Decoder(Transformer):
    """Call it for a pass over a whole text. To generate, `start` a cache and `extend` it."""

    causal_prompt: ClassVar[bool] = True
    """Whether prompts that share a prefix share its keys and values."""

    @nn.nowrap
    def locator(self) -> Locator:
        return self.scheme(self.shape, self.layout, parent=None).locator()

    @nn.nowrap
    def cache_bytes(self, prompt: int, budget: int) -> int:
        """Of one rollout's keys and values."""
        shape, slots = self.shape, prompt + budget
        if shape.window:
            slots = min(slots, shape.window + (0 if self.causal_prompt else prompt))
        numbers = 2 * shape.depth * shape.heads * shape.head_width * slots
        return numbers * jnp.dtype(shape.dtype).itemsize

    @nn.nowrap
    def score_bytes(self, prompt: int, budget: int) -> int:
        """Of the float32 products, biases and weights of one chunk of a prompt's attention."""
        shape, keys = self.shape, prompt + budget
        if shape.window and self.causal_prompt:
            keys = min(keys, shape.depth * shape.window)
        return 3 * 4 * shape.heads * min(prompt, keys, MAX_QUERIES) * keys

    @nn.nowrap
    def decoder_positions(self, positions: jax.Array, at_prompts_end: jax.Array) -> jax.Array:
        """The ids that the decoder reads, given the locator's."""
        return positions

    def __call__(
        self,
        tokens_LxB: jax.Array,
        positions_LxB: jax.Array,
        last: int,
        dropout: Dropout = NO_DROPOUT,
    ) -> jax.Array:
        """The full pass: logits (V x last x B) after the prompt's last token and each later one."""
        length, batch = tokens_LxB.shape
        cache = self._empty_cache(length, batch, prompt=length - last)
        return self.extend(cache, tokens_LxB, positions_LxB, last, dropout)[0]

    def untrimmed(self, tokens_LxB: jax.Array, positions_LxB: jax.Array, last: int) -> jax.Array:
        """The full pass, with logits after every token that the decoder reads."""
        length, batch = tokens_LxB.shape
        cache = self._empty_cache(length, batch, prompt=length - last)
        return self.extend(cache, tokens_LxB, positions_LxB, length)[0]

    def start(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, budget: int, later: int = 0
    ) -> Cache:
        """Returns a cache that is ready for the prompt's last token, and `budget - 1` more.

        Without a window, the slots of the `later` last ones may be left to `Cache.continued`.
        """
        (length, batch), window = prompts_PxB.shape, self.shape.window
        if not 0 < window < length + budget - 1:
            slots = round_slots(length - 1 + budget - later)
            cache = self._empty_cache(slots, batch, prompt=length - 1)
            return self._read(cache, prompts_PxB[:-1], positions_PxB[:-1])

        # Each block reaches less than a window back, so earlier tokens cannot matter.
        slots = min(self.shape.depth, -(-length // window)) * window
        tokens, positions = (
            jnp.pad(x[:-1], ((slots, 0), (0, 0)), constant_values=blank)[-slots:]
            for x, blank in ((prompts_PxB, NO_TOKEN), (positions_PxB, 0))
        )
        cache = self._read(Cache.empty(self.shape, slots, batch), tokens, positions)
        prompt = Tokens(jnp.arange(length), positions_PxB, prompts_PxB != NO_TOKEN)
        return cache.as_ring(window).replace(out_of_positions_B=self._beyond_capacity(prompt))

    def start_shared(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, room: int, shared: Shared
    ) -> Cache:
        """Starts a cache with room for this many tokens, and reads each shared prefix only once."""
        (length, batch), (common, prefixes) = prompts_PxB.shape, shared
        # A CPU's kernels are fastest on one array, so there each example gets a copy.
        copies = backend.on_cpu() and prefixes == 1
        slots = round_slots(length - 1 + room) if copies else common
        prefix = prompts_PxB[:common, :prefixes], positions_PxB[:common, :prefixes]
        cache = self._read(Cache.empty(self.shape, slots, prefixes), *prefix)
        if copies:
            cache = cache.repeat(batch)
        else:
            cache = cache.continued(self.shape, length - 1 - common + room, batch)
        if common == length - 1:
            return cache
        return self._read(cache, prompts_PxB[common:-1], positions_PxB[common:-1])

    def extend(
        self,
        cache: Cache,
        tokens_LxB: jax.Array,
        positions_LxB: jax.Array,
        last: int = 1,
        dropout: Dropout = NO_DROPOUT,
    ) -> tuple[jax.Array, Cache]:
        """Reads more tokens, and gives the logits (V x last x B) after each of the last ones."""
        chex.assert_equal_shape([tokens_LxB, positions_LxB])
        count, encoded = len(tokens_LxB), cache.encoded
        if encoded is not None:
            positions_LxB = self.decoder_positions(positions_LxB, encoded.tokens.positions_LxB[-1])
        new = Tokens(cache.length + jnp.arange(count), positions_LxB, tokens_LxB != NO_TOKEN)
        in_slots, mask = cache.tokens_with(new), Mask(True, self.shape.window, cache.prefix)
        keys = join_tokens([*(segment.tokens for segment in cache.earlier), in_slots])

        contexts = self._contexts("decoder", dropout, mask=mask, queries=new, keys=keys)
        for context, cached in zip(contexts, cache.layers, strict=True):
            context.cached, context.slot = cached, cache.next_slot
            context.earlier = tuple(segment.layers[context.depth] for segment in cache.earlier)
            if encoded is not None:
                context.encoded = encoded.layers[context.layer], encoded.tokens
        contexts[-1].last = last

        x = dropout("embedding", self.embed(tokens_LxB, positions_LxB))
        x = self.finish(self.stack(self.block, x, contexts).astype(jnp.float32))
        if self.shape.style.inner_dropout:
            x = dropout("final", x)
        return self.unembed(hooked(self.hooks, "final", x, new)), cache.replace(
            layers=tuple(context.joined or context.cached for context in contexts),
            positions_KxB=in_slots.positions_LxB,
            attention_mask_KxB=in_slots.attention_mask_LxB,
            length=cache.length + count,
            out_of_positions_B=cache.out_of_positions_B | self._beyond_capacity(new),
        )

    def _read(self, cache: Cache, tokens_LxB: jax.Array, positions_LxB: jax.Array) -> Cache:
        """Returns the cache after these tokens. XLA drops all that only their logits would need."""
        return self.extend(cache, tokens_LxB, positions_LxB, last=len(tokens_LxB))[1]

    def _contexts(self, kind: Kind, dropout: Dropout, **tokens: Any) -> list[Context]:
        """One for each application of a block in a stack."""
        shared = self.positions, self.kernel, dropout, self.hooks
        depths = range(self.shape.depth)
        return [Context(kind, depth, *shared, remat=self.remat, **tokens) for depth in depths]

    def _empty_cache(self, slots: int, batch: int, prompt: int) -> Cache:
        """Its first slots will hold this much of the prompt."""
        return Cache.empty(self.shape, slots, batch)

    def _beyond_capacity(self, tokens: Tokens) -> jax.Array:
        capacity = self.positions.capacity()
        if capacity is None:
            return jnp.zeros_like(tokens.attention_mask_LxB[0])
        return (tokens.attention_mask_LxB & (tokens.positions_LxB >= capacity)).any(axis=0)
