"""What each position scheme that a proof covers adds to the embeddings and to the scores.

Every covered scheme gives a query q and a key k the score [q 1] M [k 1], where the matrix M depends
only on the two tokens' places. This file builds M in float64, with a bound on float32's error.
"""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from arith_jax.certify import rounding
from arith_jax.certify.rounding import Rounded, error_of, softmax_scores
from arith_jax.experiment import Experiment
from arith_jax.positions import alibi, fire, rope, sinusoidal
from arith_jax.positions.base import Site
from arith_jax.types import Params

TABLES = "absolute", "marker", "coupled", "abacus"
"""The position schemes that add a learned vector to each embedding."""
_LOOKED_UP = "t5", "column", "hard_alibi"
"""The schemes whose bias is a stored number, which their own code gives without rounding."""
COVERED = "none", "sinusoidal", "rope", "alibi", "deberta", "fire", *TABLES, *_LOOKED_UP


class Forms(NamedTuple):
    """Holds the matrices M. Their last axes are HxFxF, where F is a head's width plus 1."""

    matrix: Any
    roundings: Any
    """Float32's error in a score is at most [|q| 1] roundings [|k| 1] units of rounding."""

    def at(self, index: Any) -> "Forms":
        """Returns the forms of some pairs of places."""
        return Forms(self.matrix[index], self.roundings[index])

    def scores(self, query: Rounded, key: Rounded, unit: Any) -> Rounded:
        """Returns the scores of queries and keys that end in HxE. Earlier axes broadcast."""
        einsum = functools.partial(query.value.__array_namespace__().einsum, optimize=True)

        def asked(vector: Any, matrix: Any, last: int = 1) -> Any:
            rows = einsum("...e,...ef->...f", vector, matrix[..., :-1, :])
            return rows + last * matrix[..., -1, :]

        def answered(form: Any, vector: Any, last: int = 1) -> Any:
            return einsum("...e,...e->...", form[..., :-1], vector) + last * form[..., -1]

        exact = asked(query.value, self.matrix)
        slack = asked(query.error, abs(self.matrix), 0) + unit * asked(query.size, self.roundings)
        error = answered(slack, key.size) + answered(abs(exact), key.error, 0)
        return softmax_scores(Rounded(answered(exact, key.value), error), unit)


def embedded(experiment: Experiment, params: Params, tokens: Any, ids: Any, unit: Any) -> Rounded:
    """Returns the vectors, along a new last axis, that enter the first block for these tokens."""
    table, scheme = params["tokens"], experiment.config.model.position
    x = jnp.asarray(table["rows"] if "rows" in table else table["table"].T)[tokens]
    if scheme in TABLES:
        x += jnp.asarray(params["positions"]["embedding"]["table"]).T[ids]
        return Rounded(x, error_of(1, abs(x), unit))
    if scheme != "sinusoidal":
        return Rounded(x, error_of(1, jnp.zeros_like(x), unit))
    speeds, phases = sinusoidal.waves(experiment.shape.width)
    x, angles = x * math.sqrt(experiment.shape.width), ids[..., None] * speeds + phases
    return Rounded(x + jnp.sin(angles), error_of(3, abs(x) + angles + rounding.SINE, unit))


def score_forms(
    experiment: Experiment,
    params: Params,
    layer: int,
    query_ids_Q: np.ndarray,
    key_ids_K: np.ndarray,
    distances_QxK: np.ndarray,
) -> Forms:
    """Returns one layer's forms, QxKxHxFxF. They have no meaning for a key after its query."""
    shape, scheme = experiment.shape, experiment.config.model.position
    own, width = params.get("positions", {}), shape.head_width
    distances_QxK = np.maximum(distances_QxK, 0)
    products = np.diag(np.arange(width + 1) < width) / math.sqrt(width)
    # A dot product rounds once for each term, and its scale and the sum with a bias thrice more.
    forms = Forms(products, (width + 3) * products)
    if scheme == "rope":
        forms = _turned(forms, shape.style.rope_base, query_ids_Q[:, None] - key_ids_K)
    elif scheme == "deberta":
        forms = _disentangled(experiment, own, layer, distances_QxK)
    elif bias := _bias(experiment, own, layer, query_ids_Q, key_ids_K, distances_QxK):
        corner = np.diag(np.arange(width + 1) == width)
        forms = Forms(*(x + y[..., None, None] * corner for x, y in zip(forms, bias, strict=True)))
    whole = *distances_QxK.shape, shape.heads, width + 1, width + 1
    return Forms(*(jnp.broadcast_to(x, whole) for x in forms))


def _turned(plain: Forms, base: float, ahead_QxK: np.ndarray) -> Forms:
    """Returns RoPE's forms, given by how much each query's id exceeds each key's."""
    size = len(plain.matrix)
    first, second = np.split(np.arange(size - 1), 2)
    angles = ahead_QxK[..., None] * rope.whole_speeds(len(first), base) * rope.PART
    turn = np.zeros((*ahead_QxK.shape, 1, size, size))
    turn[:, :, 0, first, first] = turn[:, :, 0, second, second] = np.cos(angles)
    turn[:, :, 0, first, second], turn[:, :, 0, second, first] = np.sin(angles), -np.sin(angles)
    # A pair of features turns by an angle of up to π that was rounded thrice, through a rounded
    # sine and cosine and two more roundings. That happens to the query and to the key.
    turning = 2 * (3 * math.pi + math.sqrt(2) * (rounding.SINE + 2))
    pairs = np.zeros((size, size))
    pairs[:-1, :-1] = np.tile(np.eye(len(first)), (2, 2))
    return Forms(turn @ plain.matrix, pairs @ (plain.roundings + turning * plain.matrix))


def _disentangled(experiment: Experiment, own: Params, layer: int, distances: np.ndarray) -> Forms:
    """Returns DeBERTa's forms: q·k, plus each of the two against a projection of their distance."""
    shape, width = experiment.shape, experiment.shape.head_width
    rows = shape.max_distance + np.minimum(distances, shape.max_distance - 1)

    def form(signed: Any) -> Any:
        vectors = signed(jnp.asarray(own["decoder"])).T[rows]
        key, query = (
            (vectors @ signed(x["kernel"]).T + signed(x["bias"])).reshape(*rows.shape, -1, width)
            for x in (own[f"decoder_{layer}_{role}"] for role in ("key", "query"))
        )
        matrix = jnp.zeros((*key.shape[:-1], width + 1, width + 1))
        matrix = matrix.at[..., :-1, :-1].set(jnp.eye(width)).at[..., :-1, -1].set(key)
        return matrix.at[..., -1, :-1].set(query) / math.sqrt(3 * width)

    roundings = shape.width + width + 2 * rounding.DIVISION + 6
    return Forms(form(lambda x: x), roundings * form(abs))


def _bias(
    experiment: Experiment,
    own: Params,
    layer: int,
    query_ids_Q: np.ndarray,
    key_ids_K: np.ndarray,
    distances_QxK: np.ndarray,
) -> tuple[Any, Any] | None:
    """Returns the scheme's bias (QxKxH) with its error in units of rounding, if it has a bias."""
    scheme, shape = experiment.config.model.position, experiment.shape
    if scheme == "alibi":
        bias = -np.array(alibi.slopes_of(shape.heads)) * distances_QxK[..., None]
        return bias, 3 * abs(bias)
    if scheme == "fire":
        return _fire(own, f"decoder_{layer}", query_ids_Q, distances_QxK)
    if scheme not in _LOOKED_UP:
        return None
    ids: Any = query_ids_Q[:, None], key_ids_K[:, None], distances_QxK
    module = experiment.scheme(shape, experiment.format.layout)
    found: Any = module.apply(
        {"params": own}, Site("decoder", layer, *ids), None, None, method="score"
    )
    bias = jnp.maximum(jnp.moveaxis(found[..., 0], 0, -1), rounding.HIDDEN)  # Hard-ALiBi has -inf.
    return bias, jnp.where(bias > rounding.HIDDEN, abs(bias), 0)


def _fire(own: Params, name: str, ids_Q: np.ndarray, distances_QxK: np.ndarray) -> tuple[Any, Any]:
    c, threshold = own[f"{name}_c"], abs(fire.FIRST_L * own[f"{name}_l"])
    reach_Qx1 = jnp.log1p(abs(c) * jnp.maximum(ids_Q[:, None], threshold)) + fire.EPSILON
    inputs = (jnp.log1p(abs(c) * distances_QxK) / reach_Qx1)[..., None]
    (weights, biases), down = own[f"{name}_up"], own[f"{name}_down"]["kernel"]
    roundings = 2 * (rounding.LOG1P + 3) + rounding.DIVISION + len(weights) + 3
    sizes = (abs(weights) * inputs + abs(biases)) @ abs(down).T
    return jnp.maximum(weights * inputs + biases, 0) @ down.T, roundings * sizes
