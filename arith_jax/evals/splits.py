"""Exact match on the train, test and OOD splits."""

import collections
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from arith_jax.evals.counts import Count
from arith_jax.experiment import Experiment
from arith_jax.formats.padded import Padded
from arith_jax.inference.answerer import Answerer
from arith_jax.inference.completion import Completion
from arith_jax.runtime import hosts

ACCURACIES = {"train": "train_accuracy", "test": "id_accuracy", "ood": "ood_accuracy"}
"""The key of each split's accuracy in a result."""
_MAX_POSITIONS = 64


def score_splits(
    experiment: Experiment, answerer: Answerer, step: int, limit: int | None = None
) -> dict[str, Any]:
    """Scores a model on each split, and returns the accuracies and the `counts` behind them.

    `step` is the model's step, which decides what it has been trained on. With a `limit`, only the
    first `limit` problems of each split are scored, which are a random sample. The result then has
    `position_accuracy` in place of `counts`. An empty split's accuracy is None, and so is the train
    split's under fresh data.
    """
    data, counts = experiment.data, {name: Count() for name in ACCURACIES}
    train, test, ood = (x[:limit] for x in (data.trained_by(step), *data.tested))
    # Side by side, one split is decoded or compiled while Python renders or reads another. Hosts
    # must keep their calls in order, and a pretrained model's batches would take too much memory.
    overlaps = experiment.source.reads_symbols and not hosts.joined()
    with ThreadPoolExecutor(len(counts)) as threads:
        found = list((threads.map if overlaps else map)(answerer.complete, (train, test, ood)))
    seen = data.seen_by(step)
    for count, problems, completions in zip(
        counts.values(), (train, test, ood), found, strict=True
    ):
        for problem, done in zip(problems, completions, strict=True):
            count.add(done, seen.has(problem))
    scores: dict[str, Any] = {ACCURACIES[name]: x.share(x.correct) for name, x in counts.items()}
    if isinstance(experiment.format, Padded) and experiment.task.has_lattice:
        rule, pairs = data.rule(step), zip(found[2], ood, strict=True)
        ruled = sum(done.answer == rule.solve(problem) for done, problem in pairs)
        scores["rule_agreement"] = counts["ood"].share(ruled)
    if limit:
        return scores | {"position_accuracy": _by_position(found[1])}
    unanswered = sum((x.unanswered for x in counts.values()), collections.Counter[str]())
    longest, counts["test_longest"] = max((x.length for x in test), default=0), Count()
    for problem, done in zip(test, found[1], strict=True):
        if problem.length == longest:
            counts["test_longest"].add(done, seen.has(problem))
    scores["counts"] = {name: count.as_result() for name, count in counts.items()}
    return scores | ({"unanswered": dict(unanswered)} if unanswered else {})


def _by_position(completions: list[Completion]) -> list[float]:
    """Returns the accuracy at each of the answer's first token positions, in writing order."""
    right: list[list[bool]] = [[] for _ in range(_MAX_POSITIONS)]
    for done in completions:
        for index, wanted in enumerate(done.wanted[:_MAX_POSITIONS]):
            right[index].append(done.scored[index : index + 1] == (wanted,))
    return [sum(found) / len(found) for found in right if found]
