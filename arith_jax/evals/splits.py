"""Exact match on the train, test and OOD splits."""

from typing import Any

from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.inference.answerer import Answerer
from arith_jax.inference.completion import Completion, share, unanswered

_NAMES = "train_accuracy", "id_accuracy", "ood_accuracy"


def score_splits(
    experiment: Experiment, answerer: Answerer, limit: int | None = None
) -> dict[str, Any]:
    """Scores the first `limit` problems of each split, which are a random sample of it."""
    splits = experiment.data.splits
    scores: dict[str, Any] = {}
    every: list[Completion] = []
    for name, problems in zip(_NAMES, splits, strict=True):
        completions = answerer.complete(problems[:limit])
        every += completions
        scores[name] = share(sum(done.correct for done in completions), completions)
    if isinstance(experiment.format, Padded) and experiment.task.has_lattice:
        rule = experiment.data.rule()
        pairs = zip(completions, splits.ood[:limit], strict=True)
        ruled = sum(done.answer == rule.solve(problem) for done, problem in pairs)
        scores["rule_agreement"] = share(ruled, completions)
    return scores | unanswered(every)
