"""Generation for the decoder-only model: a `Transformer` that reads its text through a cache."""

from typing import Any, ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import traverse_util

from arith_jax.models.cache import Cache
from arith_jax.models.kernels.pieces import round_slots
from arith_jax.models.mixer import STATE
from arith_jax.models.tokens import Tokens
from arith_jax.models.transformer import Transformer
from arith_jax.nn.layers import NO_DROPOUT
from arith_jax.runtime import backend
from arith_jax.runtime.tuning import MAX_QUERIES
from arith_jax.types import NO_TOKEN


class Shared(NamedTuple):
    """Describes the prefixes that a batch's prompts share.

    The first `prefixes` prompts give the distinct prefixes. Prompt i has the same first `tokens`
    tokens as prompt i mod `prefixes`.
    """

    tokens: int
    prefixes: int = 1


class Decoder(Transformer):
    """Adds generation to `Transformer`.

    `start` reads a prompt into a cache, and `extend` reads further tokens and returns logits.
    """

    causal_prompt: ClassVar[bool] = True
    """Whether the prompt is read from left to right only. If so, prompts that share a prefix have
    the same mixer states after that prefix."""

    @property
    def attentions(self) -> int:
        """Returns how many attentions a token passes in the decoder."""
        return sum(call.attends for call in self.census)

    @property
    def only_attends(self) -> bool:
        """Tells whether every mixer is attention, so that all the state is keys and values."""
        return 0 < self.attentions == len(self.census)

    @property
    def rewinds(self) -> bool:
        """Tells whether the cache can go back to an earlier token, by `Cache.rewind`.

        That needs a prompt that is read from left to right, and no mixer but attention.
        """
        return self.causal_prompt and self.only_attends

    @property
    def ring(self) -> int:
        """Returns the size of a ring buffer that can serve as the cache, or 0 if none can.

        With a window, attention needs only the window's tokens, so new tokens may overwrite the
        oldest. A ring does not work with a recurrence, which reaches beyond any window, or with a
        `causal` position scheme, which needs its keys in order.
        """
        return self.shape.window if self.only_attends and not self.scheme.causal else 0

    @nn.nowrap
    def cache_bytes(self, prompt: int, budget: int) -> int:
        """Returns the bytes of cache that one sequence needs."""
        slots = prompt + budget
        if self.ring:
            slots = min(slots, self.ring + (0 if self.causal_prompt else prompt))
        return sum(call.state_bytes * (slots if call.attends else 1) for call in self.census)

    @nn.nowrap
    def score_bytes(self, prompt: int, budget: int) -> int:
        """Returns the bytes of one sequence's largest temporary arrays while its prompt is read.

        Those are the float32 products, biases and weights of one chunk of attention. In a model
        without attention, they are the projections that feed a recurrence.
        """
        shape, keys = self.shape, prompt + budget
        if not self.attentions:
            return 4 * 8 * shape.width * prompt
        if self.ring and self.causal_prompt:
            keys = min(keys, self.attentions * self.ring)
        return 3 * 4 * shape.heads * min(prompt, keys, MAX_QUERIES) * keys

    @nn.nowrap
    def decoder_positions(self, positions: jax.Array, at_prompts_end: jax.Array) -> jax.Array:
        """Returns the position ids that the decoder reads, given those that the locator assigned.

        A decoder-only model reads them unchanged. An encoder-decoder may count them from
        `at_prompts_end`, which is the id of the prompt's last token.
        """
        return positions

    def empty_cache(self, slots: int, batch: int, prompt: int = 0) -> Cache:
        """Returns an empty cache for `slots` tokens of each of `batch` examples.

        `prompt` is the number of tokens before the prompt's last one, which `mask` takes.
        """
        one = Tokens(*(np.ones(x, kind) for x, kind in ((1, int), ((1, 1), int), ((1, 1), bool))))  # type: ignore[arg-type]
        context = self.context("decoder", one, self.mask(prompt), NO_DROPOUT)
        states: list[dict[tuple[str, ...], Any]] = [{} for _ in range(self.shape.depth)]
        for depth, path, mixer, like, _ in self.census:
            here = context._replace(depth=depth)
            weights = self.block[here.layer].variables.get("params", {})
            for name in path:
                weights = weights.get(name, {})
            first = mixer.apply({"params": weights}, like, slots, batch, here, method="empty_state")
            states[depth][*path, STATE] = first
        return Cache.empty(
            tuple(map(traverse_util.unflatten_dict, states)), slots, batch, context.mask
        )

    def start(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, budget: int, later: int = 0
    ) -> Cache:
        """Reads all but the last token of each prompt, and returns the cache.

        The cache has room for the prompt's last token and `budget - 1` more. Unless the cache is a
        ring, the slots for the last `later` of those are left out, and the caller adds them with
        `Cache.continued`.
        """
        (length, batch), window = prompts_PxB.shape, self.ring
        if not 0 < window < length + budget - 1:
            slots = length - 1 + budget - later  # A segment with more to follow must have no gap.
            cache = self.empty_cache(slots if later else round_slots(slots), batch, length - 1)
            return self._read(cache, prompts_PxB[:-1], positions_PxB[:-1])

        # Each attention reaches less than a window back, so earlier tokens cannot matter.
        slots = min(self.attentions, -(-length // window)) * window
        tokens, positions = (
            jnp.pad(x[:-1], ((slots, 0), (0, 0)), constant_values=blank)[-slots:]
            for x, blank in ((prompts_PxB, NO_TOKEN), (positions_PxB, 0))
        )
        cache = self._read(self.empty_cache(slots, batch), tokens, positions)
        prompt = Tokens.of(prompts_PxB, positions_PxB)
        return cache.as_ring(window).replace(out_of_positions_B=self._beyond_capacity(prompt))

    def start_shared(
        self, prompts_PxB: jax.Array, positions_PxB: jax.Array, budget: int, shared: Shared
    ) -> Cache:
        """Reads all but the last token of each prompt into a cache, each shared prefix only once.

        The cache that is returned has room for the prompt's last token and `budget - 1` more.
        """
        (length, batch), (common, prefixes) = prompts_PxB.shape, shared
        # A CPU's kernels are fastest on one array, so there each example gets a copy.
        copies = not backend.wants().grows_cache and prefixes == 1
        slots = round_slots(length - 1 + budget) if copies else common
        prefix = prompts_PxB[:common, :prefixes], positions_PxB[:common, :prefixes]
        cache = self._read(self.empty_cache(slots, prefixes), *prefix)
        if copies:
            cache = cache.repeat(batch)
        else:
            cache = cache.continued(length - 1 - common + budget, batch)
        if common == length - 1:
            return cache
        return self._read(cache, prompts_PxB[common:-1], positions_PxB[common:-1])

    def extend(
        self, cache: Cache, tokens_LxB: jax.Array, positions_LxB: jax.Array, last: int = 1
    ) -> tuple[jax.Array, Cache]:
        """Reads more tokens. Returns the logits (V x last x B) and the extended cache.

        The logits are those after each of the last `last` tokens. The computation is that of
        `__call__`, except that the mixers start from the cache's states.
        """
        chex.assert_equal_shape([tokens_LxB, positions_LxB])
        if (encoded := cache.encoded) is not None:
            positions_LxB = self.decoder_positions(positions_LxB, encoded.tokens.positions_LxB[-1])
        new = Tokens.of(tokens_LxB, positions_LxB, first=cache.length)
        extended, keys = cache.with_tokens(new)
        context = self.context("decoder", new, cache.mask, NO_DROPOUT)
        context = context._replace(keys=keys, slot=cache.next_slot, encoded=encoded)

        x = self.embed(tokens_LxB, positions_LxB)
        x, states = self.stack(self.block, x, context, last, cache.states)
        beyond_B = cache.out_of_positions_B | self._beyond_capacity(new)
        return self.unembed(x, context), extended.replace(
            states=states, out_of_positions_B=beyond_B
        )

    def _read(self, cache: Cache, tokens_LxB: jax.Array, positions_LxB: jax.Array) -> Cache:
        """Reads tokens into the cache, and returns the cache.

        The logits are discarded, so XLA removes the work that only they need.
        """
        if not len(tokens_LxB):
            return cache
        return self.extend(cache, tokens_LxB, positions_LxB, last=len(tokens_LxB))[1]

    def _beyond_capacity(self, tokens: Tokens) -> jax.Array:
        capacity = self.positions.capacity()
        if capacity is None:
            return jnp.zeros_like(tokens.attention_mask_LxB[0])
        return (tokens.attention_mask_LxB & (tokens.positions_LxB >= capacity)).any(axis=0)
