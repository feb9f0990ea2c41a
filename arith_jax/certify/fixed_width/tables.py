"""Computes every score and value that a one-layer adder's attention can meet, with its rounding.

In one layer, a key and its value depend only on a token and its place. So the texts whose digits
are all alike hold them all, and a score pairs the query of one such text with the key of another.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.affine import Affine, Slopes
from arith_jax.certify.fixed_width.text import CONSTANT, FixedText
from arith_jax.certify.layers import Layers
from arith_jax.certify.rounding import Rounded, merged, softmax_values
from arith_jax.certify.schemes import Forms, embedded, score_forms
from arith_jax.experiment import Experiment


class KeyTables(NamedTuple):
    """Holds the attention's terms, for each of T places and each digit of the query.

    The keys that are constants count as one. It takes the free entry of a's top column.
    """

    scores_TxXx3xCxXxH: Rounded
    """`HIDDEN` where the query cannot see the key."""
    values_3xCxXxHxE: Rounded
    constants_TxXxHxE: Rounded
    """The value of the one key that stands for the constants."""
    stream_TxXxD: Rounded

    @property
    def base(self) -> int:
        return int(self.stream_TxXxD.value.shape[1])

    def keys(self, place: Any, query: Any) -> tuple[Rounded, Rounded]:
        """Returns the scores (3xCxXxH) and values (3xCxXxHxE) that one query meets."""
        values = self._with_constants(self.values_3xCxXxHxE, place, query)
        return self.scores_TxXx3xCxXxH.at((place, query)), values

    def stream(self, place: Any, query: Any) -> Affine:
        """Returns the query's embedding."""
        return Affine.around(*self.stream_TxXxD.at((place, query)))

    def heads(self, place: Any, query: Any, digits_3xC: jax.Array) -> Affine:
        """Returns the heads' joined outputs in one view. Their errors are the unknowns."""
        keys = *np.indices(digits_3xC.shape), digits_3xC
        scores = self.scores_TxXx3xCxXxH.at((place, query, *keys))
        values = self._with_constants(self.values_3xCxXxHxE.at(keys), place, query)
        _, heads = merged(*jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (scores, values)))
        return Affine(heads.value.ravel(), slopes=Slopes(jnp.diag(heads.error.ravel())))

    def _with_constants(self, values: Rounded, place: Any, query: Any) -> Rounded:
        pairs = zip(values, self.constants_TxXxHxE, strict=True)
        return Rounded(*(x.at[0, -1].set(constants[place, query]) for x, constants in pairs))


def tables_of(layers: Layers, experiment: Experiment, text: FixedText) -> KeyTables:
    """Computes the terms along the texts of like digits, and sorts them by what they stand for."""
    alike_Xx3xC = np.tile(np.arange(text.base)[:, None, None], (1, 3, text.columns))
    tokens_LxX, ids_L = text.tokens(alike_Xx3xC).T[:-1], text.positions_L
    stream = embedded(experiment, layers.params, tokens_LxX, ids_L[:, None], layers.unit)
    queries, keys, values = layers.projections(0, Affine.around(*stream))
    values = softmax_values(values, len(ids_L), layers.unit)

    asking = slice(-text.places, None)
    distances_TxL = np.arange(len(ids_L))[asking, None] - np.arange(len(ids_L))
    forms = score_forms(experiment, layers.params, 0, ids_L[asking], ids_L, distances_TxL)
    visible_TxL = (distances_TxL >= 0) & (distances_TxL < (layers.shape.window or len(ids_L)))

    def at_a_place(given: tuple[Forms, Rounded, jax.Array]) -> tuple[Rounded, Rounded]:
        forms_L, query_X, visible_L = given
        pairs = query_X.at(np.s_[:, None]), keys.at(np.s_[:, None])
        scores_LxXxXxH = forms_L.at(np.s_[:, None, None]).scores(*pairs, layers.unit)
        return _by_digit(text, scores_LxXxXxH.hidden_unless(visible_L[:, None, None, None]), values)

    scores, constants = jax.lax.map(at_a_place, (forms, queries.at(asking), visible_TxL))
    return KeyTables(scores, values.at(_rows(text)), constants, stream.at(asking))


def _by_digit(text: FixedText, scores_LxXxXxH: Rounded, values: Rounded) -> tuple[Rounded, Rounded]:
    """Returns one place's scores (Xx3xCxXxH), and the constants' merged value (XxHxE)."""
    rows_3xC, is_constant_L = _rows(text), text.sources_L[:-1] == CONSTANT
    scores = scores_LxXxXxH.at(rows_3xC).hidden_unless(rows_3xC[..., None, None, None] >= 0)
    # One more key, which is hidden, serves a text that has no constants.
    rows = np.append(np.flatnonzero(is_constant_L), -1)
    each = scores_LxXxXxH.at(np.s_[rows, :, 0]).hidden_unless(rows[:, None, None] >= 0)
    together, constants = merged(each, values.at(np.s_[rows, :1]))
    pairs = zip(scores, together, strict=True)
    return Rounded(*(jnp.moveaxis(x.at[0, -1].set(y[:, None]), 2, 0) for x, y in pairs)), constants


def _rows(text: FixedText) -> np.ndarray:
    """Returns where each digit of a sum stands (3xC) in the text that is read, or -1 if nowhere."""
    rows_S, sources_L = np.full(3 * text.columns, -1), text.sources_L[:-1]
    rows_S[sources_L[sources_L != CONSTANT]] = np.flatnonzero(sources_L != CONSTANT)
    return rows_S.reshape(3, -1)
