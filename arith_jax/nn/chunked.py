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
"""The lowest log-decay that is used. Lower ones are raised to it, since in float32 they leave
nothing of the state either. The bound keeps -inf out of products with 0, which would be NaN."""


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
    `beta_LxH`, it follows the delta rule instead: S ← S + β k (v - Sᵀk)ᵀ. The token's output is
    Sᵀq. The tokens are processed in chunks, each by a few matrix products.

    In the arrays' names, L counts the tokens, H the heads, E the features of a query or key, and V
    the features of a value.

    Args:
        state_HxExV: Each head's matrix S before the first token.
        queries_LxHxE: Each token's query q. This function does not scale the queries.
        keys_LxHxE: Each token's key k.
        values_LxHxV: Each token's value v.
        log_decay: The natural logarithm of each token's decay factor, which must be at most 0. Give
            one number for each head (LxH), or one for each row of S (LxHxE).
        is_token_L: True for real tokens and False for padding, which leaves S unchanged.
        beta_LxH: Each token's rate β for the delta rule. With None, the delta rule is not used.

    Returns:
        The matrices after the last token (HxExV), and the tokens' outputs (LxHxV).

    Example:
        >>> state = jnp.zeros((1, 1, 1))  # 1 head, whose keys and values have 1 feature.
        >>> q = k = v = jnp.ones((3, 1, 1))  # 3 tokens.
        >>> halving, is_token = jnp.full((3, 1), jnp.log(0.5)), jnp.ones(3, bool)
        >>> state, y = extend.chunked_recurrence(state, q, k, v, halving, is_token)
        >>> outputs = y.ravel()  # About [1, 1.5, 1.75].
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
        """Returns the dot product of each token's vector with each key of its chunk (NxHxCxC).

        Each product is decayed from the key's token to the vector's token. Later keys give 0.
        """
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
    """Turns each token's log-decay into the decay factors between the tokens of a chunk.

    The three arrays give the decay from the chunk's start through each token, from each token to
    the chunk's end, and from each token to each later one (NxHxCxCxF). F is 1 or the number of a
    key's features.

    Each factor sums its own range of log-decays. A difference of two running sums would lose a weak
    decay that follows a strong one.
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

    It inverts the 2x2 blocks on the diagonal, and then doubles the size of the inverted blocks
    until they cover the matrix. LAPACK would be slow on so many small matrices.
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
    """Returns the inverse and its derivative, which takes two matrix products.

    Differentiating through the steps of `inverse_of_identity_plus` would take sixteen.
    """
    inverse = inverse_of_identity_plus(*primals)
    return inverse, -inverse @ tangents[0] @ inverse
