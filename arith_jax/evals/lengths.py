"""Exact match by length and repetition, on random problems and on the worst-case carries."""

import dataclasses
import hashlib
import time
from collections.abc import Set
from typing import Any

from arith_jax import devices, files
from arith_jax.data.splits import draw_splits
from arith_jax.decode import Params
from arith_jax.evals.intervals import wilson_interval
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.mistakes import KINDS, kind_of_mistake
from arith_jax.predict import Completion, Predictor
from arith_jax.progress import progress_bar
from arith_jax.rundir import RunDirectory
from arith_jax.tasks.base import Problem

_SHOWN_PER_KIND = 2
_SYMBOLS_AT_ONCE = 200_000


def score_lengths(
    run: RunDirectory, predictor: Predictor, params: Params, step: int, plan: LengthsPlan
) -> dict[str, Any]:
    """Scores the plan and stores the result in the run."""
    started, config = time.perf_counter(), run.config
    trained: Set[Problem] = frozenset()
    if run.trained_here and min(plan.lengths) <= config.data.digits:
        trained = set(draw_splits(predictor.experiment.task, config.data, config.seed).d1)
    cells = score_cells(predictor, params, plan, trained)

    def by_length(alpha: float | None) -> dict[str, float]:
        return {str(cell["length"]): cell["accuracy"] for cell in cells if cell["alpha"] == alpha}

    result = {
        "step": step,
        **dataclasses.asdict(plan),
        "accuracy": by_length(plan.alphas[0]),
        "carries": by_length(None),
        "cells": cells,
        "training_set_known": run.trained_here,
        "seconds": time.perf_counter() - started,
        "platform": devices.describe(),
    }
    name = hashlib.sha256(repr(dataclasses.astuple(plan)).encode()).hexdigest()[:12]
    path = run.lengths / f"step{step}_{name}.json"
    run.lengths.mkdir(exist_ok=True)
    files.write_json(path, result)
    return {**files.read_json(path), "file": str(path)}


def score_cells(
    predictor: Predictor, params: Params, plan: LengthsPlan, trained: Set[Problem]
) -> list[dict[str, Any]]:
    """A cell for each length and alpha. The worst-case carries have the alpha None."""
    task, cells = predictor.experiment.task, []
    with progress_bar("lengths", len(plan.lengths), "lengths") as bar:
        for length in plan.lengths:
            sets: dict[float | None, list[Problem]] = {
                alpha: plan.draw(task, length, alpha, trained) for alpha in plan.alphas
            }
            if worst := task.worst_cases(length):
                sets[None] = [problem for problem in worst if problem not in trained] or worst
            distinct = list(dict.fromkeys(x for problems in sets.values() for x in problems))
            done: dict[Problem, Completion] = {}
            size = max(_SYMBOLS_AT_ONCE // length, devices.worker_count() * 8)
            for chunk in (distinct[i : i + size] for i in range(0, len(distinct), size)):
                done.update(zip(chunk, predictor.complete(params, chunk), strict=True))
            for alpha, problems in sets.items():
                counts = _count(predictor, problems, done, trained, sampled=alpha is not None)
                cells.append({"length": length, "alpha": alpha, **counts})
            bar.update()
    return cells


def _count(
    predictor: Predictor,
    problems: list[Problem],
    completions: dict[Problem, Completion],
    trained: Set[Problem],
    sampled: bool,
) -> dict[str, Any]:
    text_format = predictor.experiment.format
    wrong: dict[str, list[Problem]] = {kind: [] for kind in KINDS}
    for problem in problems:
        if not completions[problem].correct:
            wrong[kind_of_mistake(text_format, completions[problem])].append(problem)
    correct = len(problems) - sum(map(len, wrong.values()))
    return {
        "examples": len(problems),
        "correct": correct,
        "accuracy": correct / len(problems),
        "interval": wilson_interval(correct, len(problems)) if sampled else None,
        "distinct": len(set(problems)),
        "in_training": sum(problem in trained for problem in problems),
        "errors": {kind: len(found) for kind, found in wrong.items() if found},
        "error_examples": [
            {
                "kind": kind,
                "problem": text_format.task.write_problem(problem),
                "expected": text_format.join(completions[problem].reference),
                "output": text_format.join(completions[problem].output),
            }
            for kind, found in wrong.items()
            for problem in list(dict.fromkeys(found))[:_SHOWN_PER_KIND]
        ],
    }
