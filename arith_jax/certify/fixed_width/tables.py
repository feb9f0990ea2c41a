"""Reads from the model itself every score and value that its one attention can meet.

In one layer, a key and its value depend only on a token and its place. So the texts whose digits
are all alike hold them all, and a score pairs the query of one such text with the key of another.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.fixed_width.text import CONSTANT, FixedText
from arith_jax.inference.answerer import Model
from arith_jax.inference.inspection import forced_logits
from arith_jax.models.attention import MASKED, attend
from arith_jax.models.tokens import Heads
from arith_jax.runtime import backend
from arith_jax.types import Params


class KeyTables(NamedTuple):
    """Holds the attention's terms in float64, for each of T places and each digit of the query.

    The keys that are constants count as one. It takes the free entry of a's top column.
    """

    scores_TxXx3xCxXxH: Any
    """-inf where the query cannot see the key."""
    values_3xCxXxHxE: Any
    constants_TxXxHxE: Any
    """The value of the one key that stands for the constants."""
    stream_TxXxD: Any

    @property
    def base(self) -> int:
        return int(self.stream_TxXxD.shape[1])

    def keys(self, place: Any, query: Any) -> tuple[jax.Array, jax.Array]:
        """Returns the scores (3xCxXxH) and values (3xCxXxHxE) that one query meets."""
        values = self.values_3xCxXxHxE.at[0, -1].set(self.constants_TxXxHxE[place, query])
        return self.scores_TxXx3xCxXxH[place, query], values

    def heads(self, place: Any, query: Any, digits_3xC: jax.Array) -> jax.Array:
        """Returns the heads' joined outputs in one view."""
        keys = *np.indices(digits_3xC.shape), digits_3xC
        weights = jax.nn.softmax(self.scores_TxXx3xCxXxH[place, query, *keys], axis=(0, 1))
        values = self.values_3xCxXxHxE[keys].at[0, -1].set(self.constants_TxXxHxE[place, query])
        return jnp.einsum("nch,nche->he", weights, values).reshape(-1)


def tables_of(model: Model, text: FixedText) -> KeyTables:
    """Runs the model once, and sorts its keys by the digits that they stand for."""
    alike_Xx3xC = np.tile(np.arange(text.base)[:, None, None], (1, 3, text.columns))

    def terms(params: Params, tokens_LxX: jax.Array) -> dict[str, jax.Array]:
        found: dict[str, jax.Array] = {}

        def kernel(queries: Heads, keys: Heads, values: jax.Array, *rest: Any) -> jax.Array:
            def scores(vectors_HxExQ: jax.Array) -> jax.Array:
                """Scores one text's queries against the keys of all texts."""
                kept: list[jax.Array] = []

                def weigh(queries: Heads, keys: Heads, scores: jax.Array) -> jax.Array:
                    kept.append(scores)
                    return scores

                each = jnp.broadcast_to(vectors_HxExQ[..., None], queries.vectors_HxExLxB.shape)
                bias, mask, scale, *_ = rest
                alike = queries._replace(vectors_HxExLxB=each)
                attend(alike, keys, values, bias, mask, scale, weigh=weigh)
                return kept[0]

            by_digit = jnp.moveaxis(queries.vectors_HxExLxB, -1, 0)
            found.update(scores=jax.lax.map(scores, by_digit), values=values)
            return attend(queries, keys, values, *rest)

        hooks = {"block_0/resid_pre": lambda x, *_: found.setdefault("stream", x)}.get
        reader = model.experiment.model().clone(kernel=kernel, hooks=hooks)
        forced_logits(reader, params, *jnp.split(tokens_LxX, [text.prompt]))
        return found

    device = backend.local_devices()[0]
    with jax.default_matmul_precision("highest"):
        found = model.predictor.batcher.run(
            "tables", terms, device, model.predictor.weights.on(device), text.tokens(alike_Xx3xC).T
        )
    found = {name: np.array(x, float) for name, x in found.items()}
    scores_TxXxLxXxH = found["scores"][:, :, -text.places :].transpose(2, 0, 3, 4, 1)
    scores_TxXxLxXxH[scores_TxXxLxXxH <= MASKED / 2] = -np.inf
    stream_TxXxD = found["stream"][:, -text.places :].transpose(1, 2, 0)
    return _by_digit(text, scores_TxXxLxXxH, found["values"].transpose(2, 3, 0, 1), stream_TxXxD)


def _by_digit(
    text: FixedText, scores_TxXxLxXxH: np.ndarray, values_LxXxHxE: np.ndarray, stream: np.ndarray
) -> KeyTables:
    sources_L, (places, base, _, _, heads) = text.sources_L[:-1], scores_TxXxLxXxH.shape
    fixed_L, slots = sources_L == CONSTANT, (3, text.columns)
    scores = np.full((places, base, *slots, base, heads), -np.inf)
    values = np.zeros((*slots, *values_LxXxHxE.shape[1:]))
    numbers, columns = np.unravel_index(sources_L[~fixed_L], slots)
    scores[:, :, numbers, columns] = scores_TxXxLxXxH[:, :, ~fixed_L]
    values[numbers, columns] = values_LxXxHxE[~fixed_L]

    each_TxXxKxH = scores_TxXxLxXxH[:, :, fixed_L, 0]
    together_TxXxH = np.logaddexp.reduce(each_TxXxKxH, axis=2, initial=-np.inf)
    scores[:, :, 0, -1] = together_TxXxH[:, :, None]
    shares = np.exp(each_TxXxKxH - np.nan_to_num(together_TxXxH)[:, :, None])
    constants = np.einsum("txkh,khe->txhe", shares, values_LxXxHxE[fixed_L, 0])
    return KeyTables(scores, values, constants, stream)
