"""Exact match on D1, D2 and D3."""

from collections.abc import Callable

from arith_jax.data.splits import Splits
from arith_jax.decode import Params
from arith_jax.evals.rules import Rule
from arith_jax.predict import Predictor
from arith_jax.tasks.arithmetic import Arithmetic
from arith_jax.tasks.base import Problem, Symbols


def score_splits(
    predictor: Predictor, params: Params, splits: Splits, limit: int | None = None
) -> dict[str, float]:
    """Scores the first `limit` problems of each split, which are a random sample of it."""
    experiment = predictor.experiment
    task = experiment.task

    def answered(problems: list[Problem]) -> dict[Problem, Symbols | None]:
        outputs = predictor.complete(params, problems[:limit])
        return dict(zip(problems[:limit], map(experiment.format.parse, outputs), strict=True))

    d1, d2, d3 = map(answered, splits)
    scores = {
        "train_accuracy": _agreement(d1, task.solve),
        "id_accuracy": _agreement(d2, task.solve),
        "ood_accuracy": _agreement(d3, task.solve),
    }
    if isinstance(task, Arithmetic):
        scores["rule_agreement"] = _agreement(d3, Rule(task, experiment.config.data.digits).solve)
    return scores


def _agreement(
    answers: dict[Problem, Symbols | None], expected: Callable[[Problem], Symbols]
) -> float:
    return sum(answer == expected(problem) for problem, answer in answers.items()) / len(answers)
