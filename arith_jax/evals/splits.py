"""Exact match on the train, test and OOD splits."""

import itertools
from typing import Any

from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.inference.answerer import Answerer
from arith_jax.inference.completion import Completion, share, unanswered

_NAMES = "train_accuracy", "id_accuracy", "ood_accuracy"
_MOST_POSITIONS = 64


def score_splits(
    experiment: Experiment, answerer: Answerer, limit: int | None = None, by_position: bool = False
) -> dict[str, Any]:
    """Scores the first `limit` problems of each split, which are a random sample of it.

    Fresh data has no train split to score, so that accuracy is None, as is an empty split's.
    """
    train, test, ood = (problems[:limit] for problems in experiment.data.splits)
    found = list(map(answerer.complete, ([] if experiment.config.data.fresh else train, test, ood)))
    scores: dict[str, Any] = {
        name: share(sum(done.correct for done in completions), completions)
        for name, completions in zip(_NAMES, found, strict=True)
    }
    if isinstance(experiment.format, Padded) and experiment.task.has_lattice:
        rule, pairs = experiment.data.rule(), zip(found[2], ood, strict=True)
        ruled = sum(done.answer == rule.solve(problem) for done, problem in pairs)
        scores["rule_agreement"] = share(ruled, found[2])
    if by_position:
        scores["position_accuracy"] = _by_position(found[1])
    return scores | unanswered(itertools.chain(*found))


def _by_position(completions: list[Completion]) -> list[float]:
    """For each token of the answer, in writing order: the share of outputs that have it right."""
    right: list[list[bool]] = [[] for _ in range(_MOST_POSITIONS)]
    for done in completions:
        for index, wanted in enumerate(done.wanted[:_MOST_POSITIONS]):
            right[index].append(done.scored[index : index + 1] == (wanted,))
    return [sum(found) / len(found) for found in right if found]
