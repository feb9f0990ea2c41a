"""Scores a tuning run on its validation problems, which is all that a choice may rest on."""

import math
from typing import Any

from arith_jax.evals.counts import Count
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.inspection import mean_loss


def score_validation(loaded: LoadedModel) -> dict[str, Any]:
    """Returns the count of exact matches, and the mean `loss` of the answers' tokens.

    The loss is None for a served model, and where it is not finite.
    """
    experiment, count, loss = loaded.experiment, Count(), math.nan
    problems = experiment.data.validation
    for problem, done in zip(problems, loaded.complete(problems), strict=True):
        count.add(done, loaded.seen.has(problem))
    if loaded.has_weights:
        loss = mean_loss(experiment.model(), loaded.predictor, experiment.codec.encode(problems))
    return count.as_result() | {"loss": loss if math.isfinite(loss) else None}
