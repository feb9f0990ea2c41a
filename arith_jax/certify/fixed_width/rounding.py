"""Runs the model on a sample, and measures there how far rounding moves its margins."""

import jax
import jax.numpy as jnp
import numpy as np

from arith_jax.certify.any_length.probe import margins_of
from arith_jax.certify.any_length.search import ALLOWANCE
from arith_jax.certify.fixed_width.checker import Checker, SumViews
from arith_jax.certify.fixed_width.tables import KeyTables
from arith_jax.certify.fixed_width.text import FixedText
from arith_jax.inference.answerer import Model
from arith_jax.inference.inspection import forced_logits
from arith_jax.runtime import tuning
from arith_jax.types import Params

_SAFETY = 16
"""The allowance is this many times the largest move that was seen."""
_JITTER = 2.0**-22
"""Four times the relative error of one rounding in float32."""


def model_margins(model: Model, text: FixedText, digits_Nx3xC: np.ndarray) -> np.ndarray:
    """Returns the margins (NxT) that the model itself computes along these sums' true texts."""

    def margins(params: Params, tokens_LxB: jax.Array) -> jax.Array:
        prompts, targets = jnp.split(tokens_LxB, [text.prompt])
        with jax.default_matmul_precision("highest"):
            logits_VxTxB = forced_logits(model.experiment.model(), params, prompts, targets)
        return margins_of(logits_VxTxB, targets)

    predictor, tokens_NxL = model.predictor, text.tokens(digits_Nx3xC)
    batch, weights = tuning.VIEWS_AT_ONCE // 2, predictor.weights
    return np.asarray(predictor.batcher.map("margins", margins, batch, weights, tokens_NxL))


def allowance_for(
    model: Model, text: FixedText, tables: KeyTables, views: SumViews, margins_N: np.ndarray
) -> float:
    """Returns the lead that rounding cannot undo, given the model's own margins in these views.

    The tables are rounded too, so they are also moved at random, by more than that rounding.
    """
    rng = np.random.RandomState(0)
    scores, *others = tables
    # A score is a sum, so its error follows the largest of its kind. Masked ones do not count.
    size = abs(scores).max(where=abs(scores) < 1e8, initial=1)
    jittered = KeyTables(
        scores + size * rng.uniform(-_JITTER, _JITTER, scores.shape),
        *(x * (1 + rng.uniform(-_JITTER, _JITTER, x.shape)) for x in others),
    )
    exact_N, moved_N = (Checker(model, text, x).margins(views) for x in (tables, jittered))
    if not np.isfinite([exact_N, moved_N, margins_N]).all():
        return np.inf
    return max(ALLOWANCE, _SAFETY * float(abs(exact_N - [moved_N, margins_N]).max()))
