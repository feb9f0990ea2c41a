"""Computes what the search needs of single views: their vectors and their margins."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.affine import Affine
from arith_jax.certify.any_length.bounds import Ranges, margin_bound
from arith_jax.certify.findings import finite_or_lowest, margins_of
from arith_jax.certify.layers import Layers
from arith_jax.certify.programs import Programs
from arith_jax.certify.rounding import Rounded, merged, softmax_values
from arith_jax.certify.schemes import Forms, embedded, score_forms
from arith_jax.inference.answerer import Model
from arith_jax.runtime import tuning
from arith_jax.types import NO_TOKEN, Params

_SAMPLED = 256
"""The number of random token sequences from whose values the heads' principal axes are found."""


class Probe:
    """Runs a model on views, from any thread. In each method, one rounding errs by up to `unit`."""

    def __init__(self, model: Model, positions_L: np.ndarray) -> None:
        self._model, self._experiment, self._programs = model, model.experiment, Programs(model)
        self._positions_L = positions_L
        self.key_count = model.experiment.shape.window or len(positions_L)
        """How many rows of a view one query sees."""
        shape = model.experiment.shape
        self.reach = (shape.depth - 1) * max(shape.window - 1, 0) + 1
        """How many slots a token's stream depends on, as it enters the last block."""

    @functools.cached_property
    def axes_HxExE(self) -> np.ndarray:
        """Returns orthonormal axes for each head's values in the last block, as columns.

        Any axes would be safe. These are the principal axes of the values of random tokens. Trained
        values vary along few of them, so a box along these axes is far smaller than a plain one.
        """
        shape, rng = self._experiment.shape, np.random.RandomState(0)
        tokens_NxL = rng.randint(shape.vocabulary, size=(_SAMPLED, self.reach), dtype=np.int32)
        plain_HxExE = np.tile(np.eye(shape.head_width), (shape.heads, 1, 1))
        values_NxHxE = self.vectors(tokens_NxL, 0.0, plain_HxExE)[-1].value
        values_NxHxE = np.where(np.isfinite(values_NxHxE), values_NxHxE, 0)
        spread_HxExN = (values_NxHxE - values_NxHxE.mean(axis=0)).transpose(1, 2, 0)
        return np.linalg.svd(spread_HxExN)[0]

    def model_margins(self, views_NxS: np.ndarray) -> np.ndarray:
        """Returns the margins that the model's own code computes, in float32."""

        def margins(params: Params, views_SxB: jax.Array) -> jax.Array:
            positions_LxB = jnp.broadcast_to(self._positions_L[:, None], views_SxB[:-1].shape)
            given = {"params": params}, views_SxB[:-1], positions_LxB, 1
            with jax.default_matmul_precision("highest"):
                logits_Vx1xB: Any = self._experiment.model().apply(*given)
            return margins_of(logits_Vx1xB[:, 0], views_SxB[-1])

        predictor = self._model.predictor
        given = tuning.VIEWS_AT_ONCE, predictor.weights, views_NxS
        return np.asarray(predictor.batcher.map("margins", margins, *given))

    def margins(self, views_NxS: np.ndarray, unit: float) -> np.ndarray:
        """Returns a bound below each view's margin."""
        margins_N, views_NxS = np.zeros(len(views_NxS)), views_NxS.astype(np.int32)
        for right in np.unique(views_NxS[:, -1]):  # A batch with one right token shares more work.
            own = views_NxS[:, -1] == right
            given = unit, right, tuning.BOUNDS_AT_ONCE, views_NxS[own, :-1]
            margins_N[own] = self._programs.map(self._margin, *given)
        return finite_or_lowest(margins_N)

    def bounds(self, ranges: Ranges, right: int, unit: float) -> np.ndarray:
        """Returns a bound below the margins in each set, whose ranges lie along the first axis."""
        given = unit, (np.int32(right), self.axes_HxExE), tuning.BOUNDS_AT_ONCE, *ranges
        return finite_or_lowest(self._programs.map(self._bound, *given))

    def vectors(
        self, tokens_NxL: np.ndarray, unit: float, axes_HxExE: np.ndarray
    ) -> tuple[Rounded, ...]:
        """Returns the last token's stream, query, key and value in the last block.

        The value is given in the coordinates of the axes.
        """
        batch = min(tuning.VIEWS_AT_ONCE // 4, 16 ** tokens_NxL.shape[1])
        return tuple(self._programs.map(self._vectors, unit, axes_HxExE, batch, tokens_NxL))

    def score_forms(self) -> Forms:
        """Returns the last block's form for each row that the query sees."""
        return Forms(*map(np.asarray, self._programs.run(self._last_forms, 0)))

    def _margin(self, layers: Layers, right: jax.Array, tokens_L: jax.Array) -> jax.Array:
        x, projections = self._before_the_last_block(layers, tokens_L)
        heads = self._heads(layers, layers.shape.depth - 1, projections, tokens_L)
        stream = Rounded(x.centre_F, x.radius_F)
        return margin_bound(layers, stream.at(-1), heads.at(-1), right)

    def _bound(self, layers: Layers, right_and_axes: Any, *given: jax.Array) -> jax.Array:
        ranges = Ranges(*given)
        return margin_bound(layers, ranges.stream, ranges.heads, *right_and_axes)

    def _vectors(self, layers: Layers, axes_HxExE: jax.Array, tokens_L: jax.Array) -> list[Rounded]:
        x, (queries, keys, values) = self._before_the_last_block(layers, tokens_L)
        values = softmax_values(values, self.key_count, layers.unit)
        along = functools.partial(jnp.einsum, "lhe,hea->lha")
        values = Rounded(along(values.value, axes_HxExE), along(values.error, abs(axes_HxExE)))
        return [y.at(-1) for y in (Rounded(x.centre_F, x.radius_F), queries, keys, values)]

    def _before_the_last_block(
        self, layers: Layers, tokens_L: jax.Array
    ) -> tuple[Affine, tuple[Rounded, ...]]:
        """Returns the stream and its projections, for the tokens whose windows lie in these."""
        shape, known_L = layers.shape, jnp.maximum(tokens_L, 0)  # No query reads padding's rows.
        # The covered schemes add nothing to an embedding, so the first block starts from a table.
        table = embedded(
            self._experiment, layers.params, np.arange(shape.vocabulary), 0, layers.unit
        )
        projections = tuple(y.at(known_L) for y in layers.projections(0, Affine.around(*table)))
        x = first = Affine.around(*table.at(known_L))
        for depth in range(1, shape.depth):
            heads = self._heads(layers, depth - 1, projections, tokens_L)
            count = len(heads.value)
            joined = Affine.around(*(y.reshape(count, -1) for y in heads))
            x = layers.after_heads(depth - 1, x.last(count), joined)
            if shape.style.input_injection and depth % shape.layers == 0:
                x = layers.summed(x, first.last(count))
            projections = layers.projections(depth, x)
        return x, projections

    def _heads(
        self, layers: Layers, depth: int, projections: tuple[Rounded, ...], tokens_L: jax.Array
    ) -> Rounded:
        """Returns attention's outputs (QxHxE) for the Q last rows, which see a whole window."""
        queries, keys, values = projections
        rows = len(queries.value)
        seen_KxQ = np.arange(self.key_count)[:, None] + np.arange(rows + 1 - self.key_count)
        forms = self._forms(layers, depth).at(np.s_[:, None])
        scores = forms.scores(queries.at(seen_KxQ[-1]), keys.at(seen_KxQ), layers.unit)
        scores = scores.hidden_unless(tokens_L[-rows:][seen_KxQ, None] != NO_TOKEN)
        return merged(scores, softmax_values(values.at(seen_KxQ), self.key_count, layers.unit))[1]

    def _last_forms(self, layers: Layers) -> Forms:
        return self._forms(layers, layers.shape.depth - 1)

    def _forms(self, layers: Layers, depth: int) -> Forms:
        """Returns the last query's forms. Under a window, every query has the same."""
        ids_K, layer = self._positions_L[-self.key_count :], depth % layers.shape.layers
        places = ids_K[-1:], ids_K, np.arange(self.key_count)[None, ::-1]
        return score_forms(self._experiment, layers.params, layer, *places).at(0)
