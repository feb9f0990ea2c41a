"""Sinusoidal positions at a sorted random sample of a long range (Ruoss et al. 2023)."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn

from arith_jax.nn.layers import mix_bits
from arith_jax.positions.base import Locator
from arith_jax.positions.layout import Layout
from arith_jax.positions.sinusoidal import Sinusoidal

_RANGE_PER_TOKEN = 2


class _State(NamedTuple):
    seed: jax.Array
    total: jax.Array
    drawn: jax.Array
    above: jax.Array
    """The share of the range that lies above the last draw."""


@dataclasses.dataclass(frozen=True)
class _SortedSample(Locator):
    """Gives sorted uniform draws one at a time: each is the least of those that remain."""

    layout: Layout
    size: int

    def begin(self, prompt_P: jax.Array, key: jax.Array | None) -> _State:
        layout, totals = self.layout, jnp.array(self.layout.extents.tokens)
        total = totals[jnp.minimum(layout.operand_lengths(prompt_P).max(), len(totals)) - 1]
        if key is None:
            # The prompt seeds a test, so its answer does not depend on its batch or its padding.
            places = jnp.arange(len(prompt_P), 0, -1, dtype=jnp.uint32)
            seed = (mix_bits(places) * (prompt_P + 1).astype(jnp.uint32)).sum()
        else:
            seed = jax.random.bits(key, (), jnp.uint32)
        return _State(mix_bits(seed), total, jnp.int32(0), jnp.float32(1))

    def advance(self, state: _State, token: jax.Array) -> tuple[_State, jax.Array]:
        bits = mix_bits(state.seed + state.drawn.astype(jnp.uint32))
        uniform = ((bits >> 8).astype(jnp.float32) + 1) / 2**24
        remaining = state.total - state.drawn
        above = state.above * uniform ** (1 / jnp.maximum(remaining, 1).astype(jnp.float32))
        # Adding the count makes the ids distinct.
        spare = (self.size - state.total).astype(jnp.float32)
        position = ((1 - above) * spare).astype(jnp.int32) + state.drawn
        state = state._replace(drawn=state.drawn + 1, above=above)
        return state, jnp.where(remaining > 0, position, self.size)


class Randomized(Sinusoidal):
    """Adds waves at random positions, so that training sees all that a longer text will use."""

    shares_ids = True

    @nn.nowrap
    def locator(self) -> Locator:
        return _SortedSample(self.layout, self.capacity())

    @nn.nowrap
    def capacity(self) -> int:
        return _RANGE_PER_TOKEN * int(self.layout.extents.tokens[-1])
