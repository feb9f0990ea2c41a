"""Exact match by length and repetition, on random problems and on the worst-case carries."""

import dataclasses
import time
from collections import Counter
from collections.abc import Set
from typing import Any

from arith_jax.evals.bigram import Baseline, fit_bigram
from arith_jax.evals.intervals import wilson_interval
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.mistakes import KINDS, kind_of_mistake
from arith_jax.evals.subject import Subject
from arith_jax.formats.base import Format, without_end
from arith_jax.inference.answerer import Answerer
from arith_jax.inference.completion import Completion, unanswered
from arith_jax.runtime import devices
from arith_jax.runtime.progress import progress_bar
from arith_jax.storage import files
from arith_jax.tasks.base import Problem

_SHOWN_PER_KIND = 2
_SYMBOLS_AT_ONCE = 1_000_000


def score_lengths(subject: Subject, plan: LengthsPlan) -> dict[str, Any]:
    """Scores the plan and stores the result in the run."""
    started, experiment = time.perf_counter(), subject.experiment
    on_tape = experiment.format.environment.has_tape
    trained: Set[Problem] = frozenset()
    data = experiment.config.data
    beyond_all = min(map(max, plan.sizes())) > max(experiment.data.space.widths)
    if on_tape or data.priming_size or experiment.config.init_from or not beyond_all:
        trained = subject.trained_on()
    bigram = fit_bigram(experiment.format, trained) if on_tape and trained else None
    cells = score_cells(experiment.format, subject.answerer, plan, trained, bigram)

    def by_length(alpha: float | None) -> dict[str, float]:
        equal = (
            x for x in cells if x["alpha"] == alpha and x.get("b_length") in (None, x["length"])
        )
        return {str(cell["length"]): cell["accuracy"] for cell in equal}

    result = {
        "step": subject.step,
        **dataclasses.asdict(plan),
        "accuracy": by_length(plan.alphas[0]),
        "carries": by_length(None),
        "cells": cells,
        "bigram_table": bigram and bigram.table,
        "training_set_known": subject.training_set_known,
        "seconds": time.perf_counter() - started,
        **subject.provenance(),
    }
    left_out = sum((Counter(x.get("unanswered")) for x in cells), Counter[str]())
    result |= {"unanswered": dict(left_out)} if left_out else {}
    if data.b_digits not in (None, data.digits) and not plan.b_lengths:
        result["note"] = (
            f"This run trained on {data.digits} x {data.b_digits} digits, and here both operands "
            "have the same length. --b_lengths scores them apart."
        )
    path = subject.result_path("lengths", *dataclasses.astuple(plan)[:-1])
    if plan.b_lengths:
        from arith_jax.plots.heat import draw_grid  # matplotlib is slow to import.

        path = subject.result_path("grids", *dataclasses.astuple(plan))
        draw_grid(result, experiment.data.space.widths, figure := path.with_suffix(".png"))
        return {**files.write_json(path, result), "file": str(path), "figure": str(figure)}
    return {**files.write_json(path, result), "file": str(path)}


def score_cells(
    text_format: Format,
    answerer: Answerer,
    plan: LengthsPlan,
    trained: Set[Problem],
    bigram: Baseline | None = None,
) -> list[dict[str, Any]]:
    """A cell for each length and alpha. The worst-case carries have the alpha None."""
    task, cells = text_format.task, []
    with progress_bar("lengths", len(plan.sizes()), "lengths") as bar:
        for length, b_length in plan.sizes():
            sets = plan.sets(task, length, trained, b_length)
            distinct = list(dict.fromkeys(x for problems in sets.values() for x in problems))
            done = _complete(answerer, distinct)
            by_table = bigram and _complete(bigram.answerer, distinct)
            for alpha, problems in sets.items():
                counts = _count(text_format, problems, done, trained, sampled=alpha is not None)
                if by_table:
                    answered = (x for x in problems if done[x].answered)
                    counts["bigram_correct"] = sum(by_table[x].correct for x in answered)
                cells.append({"length": length, "alpha": alpha, **counts})
                cells[-1] |= {"b_length": b_length} if plan.b_lengths else {}
            bar.update()
    return cells


def _complete(answerer: Answerer, problems: list[Problem]) -> dict[Problem, Completion]:
    done: dict[Problem, Completion] = {}
    size = max(_SYMBOLS_AT_ONCE // problems[0].length, devices.worker_count() * 8)
    for chunk in (problems[i : i + size] for i in range(0, len(problems), size)):
        done.update(zip(chunk, answerer.complete(chunk), strict=True))
    return done


def _count(
    text_format: Format,
    problems: list[Problem],
    completions: dict[Problem, Completion],
    trained: Set[Problem],
    sampled: bool,
) -> dict[str, Any]:
    left_out = unanswered(map(completions.__getitem__, problems))
    problems = [problem for problem in problems if completions[problem].answered]
    wrong: dict[str, list[Problem]] = {kind: [] for kind in KINDS}
    for problem in problems:
        if not completions[problem].correct:
            wrong.setdefault(kind_of_mistake(text_format, completions[problem]), []).append(problem)
    correct = len(problems) - sum(map(len, wrong.values()))
    return {
        "examples": len(problems),
        "correct": correct,
        "accuracy": correct / len(problems) if problems else None,
        "interval": wilson_interval(correct, len(problems)) if sampled and problems else None,
        **left_out,
        "distinct": len(set(problems)),
        "in_training": sum(problem in trained for problem in problems),
        "errors": {kind: len(found) for kind, found in wrong.items() if found},
        "error_examples": [
            {
                "kind": kind,
                "problem": text_format.task.write_problem(problem),
                "expected": text_format.join(without_end(text_format.worked(problem))),
                "output": text_format.join(completions[problem].output),
            }
            for kind, found in wrong.items()
            for problem in list(dict.fromkeys(found))[:_SHOWN_PER_KIND]
        ],
    }
