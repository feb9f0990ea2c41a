"""Ways to cut one attention into smaller ones: by queries, by examples and by filled slots."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from arith_jax.models.kernels.base import Operands
from arith_jax.models.tokens import Heads, Tokens
from arith_jax.runtime import backend
from arith_jax.runtime.backend import cpu_barrier
from arith_jax.runtime.tuning import MAX_STAGES, SUM_BLOCK

Piece = Callable[[Operands], jax.Array]


def in_chunks(attend: Piece, operands: Operands, most: int) -> jax.Array:
    """Attends with at most `most` queries at a time, which keeps memory linear in the length."""
    count = operands.query_count
    chunks = -(-count // most)
    if chunks == 1:  # Outside a loop, layers that share a bias look it up once.
        return attend(operands)
    size = round_slots(-(-count // chunks))
    indices = jnp.minimum(jnp.arange(chunks * size), count - 1).reshape(chunks, size)

    def chunk(index: jax.Array) -> jax.Array:
        return attend(operands._replace(queries=operands.queries.pick(index)))

    mixed = jnp.moveaxis(jax.lax.map(chunk, indices), 0, 2)
    return mixed.reshape(*mixed.shape[:2], indices.size, -1)[:, :, :count]


def by_example(attend: Piece, operands: Operands, most: int) -> jax.Array:
    """Attends for one example and one chunk of queries at a time.

    The scores then stay in a CPU's cache. `in_chunks` cuts the queries, and takes `most`.
    """
    keys, values = _examples(operands.keys), _batch_first(operands.values)

    def chunk(operands: Operands) -> jax.Array:
        bias = operands.bias
        if bias is not None:
            whole = cpu_barrier(bias(operands.queries, operands.keys))
            if whole.shape[-1] == 1:  # All examples share it, so it is looked up once.
                operands = operands._replace(bias=lambda *_: whole)

        def one(example: tuple) -> jax.Array:
            queries, keys, values = example
            queries, keys = _heads(operands.queries, *queries), _heads(operands.keys, *keys)
            return attend(operands._replace(queries=queries, keys=keys, values=values))

        mixed = jax.lax.map(one, (_examples(operands.queries), keys, values))
        return jnp.moveaxis(mixed[..., 0], 0, -1)

    return in_chunks(chunk, operands, most)


def in_stages(attend: Piece, operands: Operands) -> jax.Array:
    """Attends with one causal query, and skips most of the cache's slots that are still empty.

    It compiles attention for a few leading parts of the cache, called stages, and runs the shortest
    that holds every key that the query can see.
    """
    slots = operands.key_count
    if slots <= 2 * SUM_BLOCK:
        return attend(operands)
    step = -(-slots // (MAX_STAGES * SUM_BLOCK)) * SUM_BLOCK
    stages = [*range(step, slots, step), slots]

    def within(slots: int) -> jax.Array:
        keys, values = operands.keys.pick(slice(slots)), operands.values[:, :, :slots]
        return attend(operands._replace(keys=keys, values=values))

    newest = jnp.maximum(operands.queries.tokens.indices_L[0], operands.mask.prefix - 1)
    stage = (newest >= jnp.array(stages)).sum()
    return jax.lax.switch(stage, [functools.partial(within, slots) for slots in stages])


def _examples(heads: Heads) -> tuple[Any, ...]:
    """Returns the arrays that have a batch, each as a stack of batches of one."""
    return jax.tree.map(_batch_first, (heads.vectors_HxExLxB, heads.features, *heads.tokens[1:]))


def _heads(like: Heads, vectors: jax.Array, features: Any, *of_tokens: jax.Array) -> Heads:
    return Heads(vectors, Tokens(like.tokens.indices_L, *of_tokens), features)


def _batch_first(x: jax.Array) -> jax.Array:
    return jnp.moveaxis(x, -1, 0)[..., None]


def round_slots(slots: int) -> int:
    """Rounds a number of cache slots up to a size over which a CPU sums quickly.

    Small numbers, and all numbers on an accelerator, are returned unchanged.
    """
    return (
        slots
        if slots <= 2 * SUM_BLOCK or not backend.wants().arranges_programs
        else slots + -slots % SUM_BLOCK
    )
