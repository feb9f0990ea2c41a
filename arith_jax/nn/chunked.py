"""Linear attention with decay and an optional delta rule, computed a chunk of tokens at a time.

Token by token, such a recurrence is thousands of tiny operations. Within a chunk, the same result
comes from a few matrix products, as Yang et al. 2024 show, and only the chunks are taken in turn.
In the names of arrays, N counts the chunks, C a chunk's tokens, and V a value's features.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.runtime import tuning

_FORGOTTEN = -100.0
"""A log-decay below this leaves nothing in float32. The bound keeps -inf out of products with 0."""


def chunked_recurrence(
    state_HxExV: jax.Array,
    queries_LxHxE: jax.Array,
    keys_LxHxE: jax.Array,
    values_LxHxV: jax.Array,
    log_decay: jax.Array,
    is_token_L: jax.Array,
    beta_LxH: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Runs a gated linear recurrence over one example's tokens. Call it in a mixer's `all_steps`.

    Each head has a matrix S. At each token, S first decays: S ← exp(log_decay) S. Then it stores
    the value v under the key k: S ← S + k vᵀ, as in Mamba-2 and gated linear attention. With
    `beta`, it follows the delta rule instead: S ← S + β k (v - Sᵀk)ᵀ. The output is Sᵀq.

    Args:
        state_HxExV: The matrices before the first of these tokens.
        queries_LxHxE: Each token's q. It is not scaled here.
        keys_LxHxE: Each token's k.
        values_LxHxV: Each token's v.
        log_decay: At most 0. It has a number for each head (LxH), or for each row of S (LxHxE).
        is_token_L: False for padding, which leaves the matrices as they are.
        beta_LxH: The delta rule's rate.

    Returns:
        The matrices after the last token, and the outputs (LxHxV).
    """
    count, for_each_row = len(is_token_L), log_decay.ndim == 3
    largest = tuning.CHUNK_WITH_DECAYING_ROWS if for_each_row else tuning.CHUNK
    size = min(largest, 1 << (count - 1).bit_length())

    def in_chunks(x_LxHxF: jax.Array) -> jax.Array:
        padded = jnp.pad(x_LxHxF, ((0, -count % size), (0, 0), (0, 0)))
        return padded.reshape(-1, size, *padded.shape[1:]).swapaxes(1, 2)

    # Padding has no key and no decay, so it changes nothing.
    real = is_token_L[:, None, None]
    log_decay = jnp.maximum(log_decay if for_each_row else log_decay[..., None], _FORGOTTEN)
    keys, logs = (in_chunks(jnp.where(real, x, 0)) for x in (keys_LxHxE, log_decay))
    queries, values = in_chunks(queries_LxHxE), in_chunks(values_LxHxV)
    since_start, until_end, between = _decays(logs)

    def with_keys(x_NxHxCxE: jax.Array) -> jax.Array:
        """Returns each token's product with each key up to its own, decayed from that key on."""
        if for_each_row:
            return (x_NxHxCxE[..., None, :] * keys[..., None, :, :] * between).sum(-1)
        return x_NxHxCxE @ keys.mT * between[..., 0]

    # Under the delta rule, what a token writes depends on what the earlier ones wrote. Within a
    # chunk that is a triangular system, whose solution is `writes @ (values - keys @ S)`.
    writes = None
    if beta_LxH is not None:
        beta = in_chunks(beta_LxH[..., None])
        writes = inverse_of_identity_plus(jnp.tril(beta * with_keys(keys), -1)) * beta.mT

    def one_chunk(state: jax.Array, chunk: Any) -> tuple[jax.Array, jax.Array]:
        queries, keys, values, scores, writes, since_start, until_end = chunk
        if writes is not None:
            values = writes @ (values - (keys * since_start) @ state)
        found = (queries * since_start) @ state + scores @ values
        return since_start[:, -1, :, None] * state + (keys * until_end).mT @ values, found

    chunks = queries, keys, values, with_keys(queries), writes, since_start, until_end
    state_HxExV, found = jax.lax.scan(
        one_chunk, state_HxExV, chunks, unroll=len(keys) <= tuning.MAX_UNROLLED_CHUNKS
    )
    return state_HxExV, found.swapaxes(1, 2).reshape(-1, *values_LxHxV.shape[1:])[:count]


def _decays(logs_NxHxCxF: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns how much is left of what a chunk's start holds, and of what each token writes.

    The three arrays give the decay from the start through each token, from each token to the end,
    and from each token to each later one (NxHxCxCxF). Each is a sum of its own terms. A difference
    of two running sums would lose a weak decay that follows a strong one.
    """
    *chunks, size, _ = logs_NxHxCxF.shape
    # Row t and column j hold token t's term if it comes after j. The product sums the rows to i.
    terms = logs_NxHxCxF[..., None, :] * np.tri(size, k=-1, dtype=np.float32)[..., None]
    up_to = jnp.broadcast_to(jnp.tri(size), (*chunks, size, size))
    sums = jnp.matmul(up_to, terms.reshape(*chunks, size, -1), precision="highest")
    between = jnp.exp(sums.reshape(terms.shape)) * np.tri(size, dtype=bool)[..., None]
    since_start = jnp.exp(logs_NxHxCxF[:, :, :1]) * between[:, :, :, 0]
    return since_start, between[:, :, -1], between


@jax.custom_jvp
def inverse_of_identity_plus(lower: jax.Array) -> jax.Array:
    """Inverts I + lower, for strictly lower triangular matrices whose size is a power of two.

    It doubles the inverted blocks on the diagonal, since LAPACK is slow on so many small matrices.
    """
    size = lower.shape[-1]
    rows, columns = np.indices((size, size))
    inverse = jnp.eye(size) - lower * (rows ^ columns == 1)
    with jax.default_matmul_precision("highest"):
        for level in range(1, size.bit_length() - 1):
            inverse -= inverse @ (lower * ((rows ^ columns) >> level == 1)) @ inverse
    return inverse


@inverse_of_identity_plus.defjvp
def _change_of_inverse(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """Differentiates with two products, where following the doubling would take sixteen."""
    inverse = inverse_of_identity_plus(*primals)
    return inverse, -inverse @ tangents[0] @ inverse
