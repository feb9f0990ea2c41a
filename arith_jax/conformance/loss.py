"""Checks, on random logits, that a user's loss does not depend on how a batch is divided."""

import jax
import numpy as np

from arith_jax.conformance.model import require
from arith_jax.experiment import Experiment
from arith_jax.runtime import devices

_EXAMPLES = 3


def check_loss(experiment: Experiment, tokens: int) -> list[str]:
    """Returns the checks that held on targets of this length, and raises if one fails."""
    if ":" not in experiment.config.loss:
        return []
    rng, vocabulary = np.random.default_rng(0), experiment.shape.vocabulary
    logits_VxTxB = rng.normal(size=(vocabulary, tokens, _EXAMPLES)).astype(np.float32)
    targets_TxB = rng.integers(vocabulary, size=(tokens, _EXAMPLES), dtype=np.int32)
    mask_TxB = np.arange(tokens)[:, None] <= tokens * np.arange(1, _EXAMPLES + 1) // _EXAMPLES

    def whole_and_part(*batch: jax.Array) -> tuple[jax.Array, jax.Array]:
        return experiment.loss(*batch), experiment.loss(*(x[..., 1:] for x in batch))

    whole, part = devices.run_once(whole_and_part, logits_VxTxB, targets_TxB, mask_TxB)
    whole, part = np.where(mask_TxB, whole, 0), np.where(mask_TxB[:, 1:], part, 0)
    require(np.isfinite(whole).all(), "The loss is not finite.")
    require(
        np.allclose(whole[:, 1:], part, rtol=1e-3, atol=1e-5),
        "One example's loss depends on the others in its batch, which training cuts into parts.",
    )
    return ["an example's loss is its own"]
