"""Attention's equation, and the pieces in which it is worked out."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from arith_jax.models.cache import Memory
from arith_jax.models.kernels import KEY_AXIS, Kernel, round_slots
from arith_jax.nn.shapes import ModelShape
from arith_jax.positions.base import Kind, Site

# Finite, so that a padding query, which sees no key, gives no NaN.
_MASKED = -1e30


class Tokens(NamedTuple):
    """Who asks, or who is looked at."""

    slots_L: jax.Array
    """Their places in the text."""
    positions_LxB: jax.Array
    real_LxB: jax.Array

    def pick(self, index: slice | jax.Array) -> "Tokens":
        return Tokens(*(x[index] for x in self))


@dataclasses.dataclass(frozen=True)
class Reading:
    """Queries, and the memory that they read. Every method gives the same sums."""

    shape: ModelShape
    kernel: Kernel
    kind: Kind
    layer: int
    bias_at: Callable[[Site, jax.Array, jax.Array], jax.Array | None]
    divisor: float
    queries_HxExQxB: jax.Array
    asking: Tokens
    memory: Memory
    known: Tokens
    prefix: int = 0
    """How many of a decoder's first slots all queries see."""
    bias: jax.Array | None = None
    """What `bias_at` gives, if that is known already."""

    def scores(self) -> jax.Array:
        """HxQxKxB."""
        scores = self.kernel.compare(self.queries_HxExQxB, self.memory.keys).astype(jnp.float32)
        if self.shape.style.scaled_scores:
            scores /= math.sqrt(self.shape.head_width)
        if (bias := self._bias() if self.bias is None else self.bias) is not None:
            scores = (scores + bias) / self.divisor
        visible = self.known.real_LxB
        if self.kind == "decoder":
            in_reach = self._distances_QxK >= 0
            if self.prefix:
                in_reach |= self.known.slots_L < self.prefix
            if self.shape.window:
                in_reach &= self._distances_QxK < self.shape.window
            visible = in_reach[..., None] & visible
        return jnp.where(visible, scores, _MASKED)

    def at_once(self) -> jax.Array:
        """The weighted values, HxExQxB."""
        return self.kernel.softmax_and_mix(self.scores(), self.memory.values)

    def while_filling(self) -> jax.Array:
        """For one new token, it leaves out most of the slots that are still empty."""

        def within(slots: int) -> jax.Array:
            cut = functools.partial(jax.lax.slice_in_dim, start_index=0, limit_index=slots)
            memory = Memory(*(cut(x, axis=KEY_AXIS) for x in self.memory))
            known = self.known.pick(slice(slots))
            return dataclasses.replace(self, memory=memory, known=known).at_once()

        stages = self.kernel.stages(len(self.known.slots_L))
        stage = (self.asking.slots_L[0] >= jnp.array(stages)).sum()
        return jax.lax.switch(stage, [functools.partial(within, slots) for slots in stages])

    def in_chunks(self) -> jax.Array:
        """A few queries at a time keep memory linear in the length."""
        count = len(self.asking.slots_L)
        chunks = -(-count // self.kernel.query_chunk)
        size = round_slots(-(-count // chunks))
        indices = jnp.minimum(jnp.arange(chunks * size), count - 1).reshape(chunks, size)
        examples = jax.tree.map(_batch_first, (self.memory, self.known[1:]))

        def read(index: slice | jax.Array) -> jax.Array:
            queries, asking = self.queries_HxExQxB[:, :, index], self.asking.pick(index)
            chunk = dataclasses.replace(self, queries_HxExQxB=queries, asking=asking)
            return chunk._one_by_one(*examples) if self.kernel.one_by_one else chunk.at_once()

        if chunks == 1:  # Outside a loop, layers that share a bias look it up once.
            return read(slice(None))
        mixed = jnp.moveaxis(jax.lax.map(read, indices), 0, 2)
        return mixed.reshape(*mixed.shape[:2], indices.size, -1)[:, :, :count]

    def _one_by_one(self, memories: Memory, known: tuple[jax.Array, ...]) -> jax.Array:
        kernel = self.kernel.one_by_one
        assert kernel is not None
        bias = self._bias()

        def read(example: tuple) -> jax.Array:
            queries, asking, memory, known = example
            return dataclasses.replace(
                self,
                kernel=kernel,
                bias=bias if bias is not None and bias.shape[-1] == 1 else None,
                queries_HxExQxB=queries,
                asking=Tokens(self.asking.slots_L, *asking),
                memory=memory,
                known=Tokens(self.known.slots_L, *known),
            ).at_once()

        asking = jax.tree.map(_batch_first, (self.queries_HxExQxB, self.asking[1:]))
        return jnp.moveaxis(jax.lax.map(read, (*asking, memories, known))[..., 0], 0, -1)

    @property
    def _distances_QxK(self) -> jax.Array:
        return self.asking.slots_L[:, None] - self.known.slots_L

    def _bias(self) -> jax.Array | None:
        ids = self.asking.positions_LxB, self.known.positions_LxB
        site = Site(self.kind, self.layer, *ids, self._distances_QxK)
        bias = self.bias_at(site, self.queries_HxExQxB, self.kernel.load(self.memory.keys))
        # Without the barrier, XLA looks the bias up again for every example.
        return None if bias is None else jax.lax.optimization_barrier(jnp.atleast_1d(bias))


def _batch_first(x: jax.Array) -> jax.Array:
    """As a stack of batches of one."""
    return jnp.moveaxis(x, -1, 0)[..., None]
