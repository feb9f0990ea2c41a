"""Exact match on D1, D2 and D3."""

from arith_jax.data.splits import Splits
from arith_jax.decode import Params
from arith_jax.formats.padded import Padded
from arith_jax.predict import Predictor

_NAMES = "train_accuracy", "id_accuracy", "ood_accuracy"


def score_splits(
    predictor: Predictor, params: Params, splits: Splits, limit: int | None = None
) -> dict[str, float]:
    """Scores the first `limit` problems of each split, which are a random sample of it."""
    experiment = predictor.experiment
    scores = {}
    for name, problems in zip(_NAMES, splits, strict=True):
        completions = predictor.complete(params, problems[:limit])
        scores[name] = sum(done.correct for done in completions) / len(completions)
    if isinstance(experiment.format, Padded):
        rule = experiment.rule()
        pairs = zip(completions, splits.d3[:limit], strict=True)
        ruled = sum(done.answer == rule.solve(problem) for done, problem in pairs)
        scores["rule_agreement"] = ruled / len(completions)
    return scores
