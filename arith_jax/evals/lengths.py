"""Exact match by length and repetition, on random problems and on the worst-case carries."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

from arith_jax.data.seen import Seen
from arith_jax.evals.bigram import Baseline, fit_bigram
from arith_jax.evals.counts import Count, wilson_interval
from arith_jax.evals.lengths_plan import LengthsPlan
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.mistakes import KINDS, kind_of_mistake, thin_out_examples
from arith_jax.evals.samples import Outcome, sample_outcomes, sample_scores
from arith_jax.formats.base import Format, without_end
from arith_jax.inference.answerer import Answerer, Model
from arith_jax.inference.completion import Completion
from arith_jax.runtime.progress import progress_bar, say
from arith_jax.storage.legacy import biased_by_rounds
from arith_jax.storage.scores import EXTRA, TEST, TEST_SEED, store_score
from arith_jax.tasks.base import Problem

_SHOWN_PER_KIND = 2


def score_lengths(loaded: LoadedModel, plan: LengthsPlan) -> dict[str, Any]:
    """Scores a model on the plan's problems, stores the result in the run and returns it."""
    started, experiment = time.perf_counter(), loaded.experiment
    on_tape = experiment.format.environment.has_tape
    data, exposure, plan = experiment.config.data, loaded.exposure, plan.for_run(experiment)
    shortest, rounds = min(map(max, plan.sizes())), experiment.data.rounds
    beyond_all = shortest > max(exposure.training_length, exposure.longest_trained)
    never_longer = not (exposure.trained_elsewhere or experiment.config.init_from)
    # Drawing the splits again takes time, which longer problems can often do without.
    seen = Seen() if beyond_all and never_longer and not on_tape else loaded.seen
    bigram = fit_bigram(experiment.format, seen.problems) if on_tape and seen.problems else None
    cells = score_cells(loaded, plan, seen, bigram)

    def by_length(alpha: float | None, key: str) -> dict[str, Any]:
        equal = (
            x for x in cells if x["alpha"] == alpha and x.get("b_length") in (None, x["length"])
        )
        return {str(cell["length"]): cell[key] for cell in equal}

    first = [cell for cell in cells if cell["alpha"] == plan.alphas[0]]
    result = {
        "step": loaded.step,
        "role": TEST if plan.seed == TEST_SEED and loaded.is_runs_own else EXTRA,
        **plan.settings(),
        **exposure._asdict(),
        "accuracy": by_length(plan.alphas[0], "accuracy"),
        "token_accuracy": by_length(plan.alphas[0], "token_accuracy"),
        "mean": _mean([cell["accuracy"] for cell in first]),
        "token_mean": _mean([cell["token_accuracy"] for cell in first]),
        "chance": experiment.task.chance_level,
        "scored": by_length(plan.alphas[0], "examples"),
        "distinct": by_length(plan.alphas[0], "distinct"),
        "in_training": by_length(plan.alphas[0], "in_training"),
        "carries": by_length(None, "accuracy"),
        "carries_in_training": by_length(None, "in_training"),
        "cells": cells,
        "bigram_table": bigram and bigram.table,
        "training_set_known": not (seen.unrecorded or data.fresh),
        "seconds": time.perf_counter() - started,
        **loaded.provenance(),
    }
    if begun := rounds.begun_by(loaded.step):
        result["frontier"] = frontier = rounds.frontier(begun)
        for cell in cells:
            longest = max(cell["length"], cell.get("b_length", 0))
            cell["self_trained"] = rounds.labelled_length < longest <= frontier
        result["self_trained"] = by_length(plan.alphas[0], "self_trained")
        if experiment.config.rounds.held_back == "crc32":
            result |= biased_by_rounds(experiment.config, frontier, cells)
            if "bias" in result:
                say(f"warning: {result['bias']}")
    left_out = sum((Counter(x.get("unanswered")) for x in cells), Counter[str]())
    result |= {"unanswered": dict(left_out)} if left_out else {}
    if data.b_digits not in (None, data.digits) and not plan.b_lengths:
        result["note"] = (
            f"This run trained on {data.digits} x {data.b_digits} digits, and here both operands "
            "have the same length. --b_lengths scores them apart."
        )
    result |= {"note": plan.note} if plan.note else {}
    stored, path = store_score(loaded.folder / ("grids" if plan.b_lengths else "lengths"), result)
    if plan.b_lengths:
        from arith_jax.plots.heat import draw_grid  # matplotlib is slow to import.

        draw_grid(first, experiment.data.space.widths, figure := path.with_suffix(".png"))
        return {**stored, "file": str(path), "figure": str(figure)}
    return {**stored, "file": str(path)}


def score_cells(
    model: Model,
    plan: LengthsPlan,
    seen: Seen,
    bigram: Baseline | None = None,
) -> list[dict[str, Any]]:
    """Scores the plan's problems, and returns a cell (a dict of scores) for each length and alpha.

    The worst-case carries of a length get a cell of their own, whose alpha is None.
    """
    task, text_format, cells = model.experiment.task, model.experiment.format, []
    with progress_bar("lengths", len(plan.sizes()), "lengths") as bar:
        for length, b_length in plan.sizes():
            counts = defaultdict[float | None, _Cell](lambda: _Cell(text_format, seen))
            for piece in plan.pieces(task, length, seen.problems, b_length):
                distinct = list(dict.fromkeys(x for problems in piece.values() for x in problems))
                done = _complete(model.answerer, distinct)
                by_table = _complete(bigram.answerer, distinct) if bigram else {}
                sampled = plan.sampling and sample_outcomes(
                    model.predictor, distinct, plan.sampling
                )
                for alpha, problems in piece.items():
                    for problem in problems:
                        counts[alpha].add(problem, done[problem], by_table.get(problem))
                    counts[alpha].outcomes.update([sampled[x] for x in problems] if sampled else ())
            for alpha, cell in counts.items():
                cells.append({"length": length, "alpha": alpha, **cell.result(alpha is not None)})
                cells[-1] |= {"bigram_correct": cell.bigram_correct} if bigram else {}
                cells[-1] |= (
                    sample_scores(cell.outcomes, plan.sampling.count) if plan.sampling else {}
                )
                cells[-1] |= {"b_length": b_length} if plan.b_lengths else {}
            bar.update()
    thin_out_examples(cells)
    return cells


def _mean(shares: Collection[float | None]) -> float | None:
    """Returns the mean of the shares, or None if there are no shares or any share is None."""
    known = [x for x in shares if x is not None]
    return statistics.fmean(known) if known and len(known) == len(shares) else None


def _complete(answerer: Answerer, problems: list[Problem]) -> dict[Problem, Completion]:
    return dict(zip(problems, answerer.complete(problems), strict=True))


class _Cell:
    """Counts the outcomes at one length and alpha. It keeps only a few problems, as examples."""

    def __init__(self, text_format: Format, seen: Seen) -> None:
        self._format, self._seen, self._hashes = text_format, seen, set[int]()
        self._count, self.bigram_correct = Count(), 0
        self.outcomes = Counter[Outcome]()
        self._right_tokens = self._tokens = self._right_last = 0
        self._errors = Counter(dict.fromkeys(KINDS, 0))
        self._shown: dict[str, dict[Problem, Completion]] = {kind: {} for kind in KINDS}

    def add(self, problem: Problem, done: Completion, by_table: Completion | None) -> None:
        self._count.add(done, self._seen.has(problem))
        if not done.answered:
            return
        self.bigram_correct += bool(by_table and by_table.correct)
        right, tokens = self._format.token_hits(done.scored, done.wanted)
        self._right_tokens += right
        self._tokens += tokens
        self._right_last += done.scored[len(done.wanted) - 1 :] == done.wanted[-1:]
        self._hashes.add(hash(problem))
        if not done.correct:
            self._errors[kind := kind_of_mistake(self._format, done)] += 1
            if len(self._shown.setdefault(kind, {})) < _SHOWN_PER_KIND:
                self._shown[kind][problem] = done

    def result(self, sampled: bool) -> dict[str, Any]:
        text_format, count, distinct = self._format, self._count, len(self._hashes)
        has_interval = sampled and count.scored
        last = self._right_last / count.scored if count.scored else None
        return {
            **count.as_result(scored="examples"),
            **({"last_label_accuracy": last} if text_format.layout.tags else {}),
            "token_accuracy": self._right_tokens / self._tokens if self._tokens else None,
            "interval": wilson_interval(count.correct, count.scored, distinct)
            if has_interval
            else None,
            "distinct": distinct,
            "errors": dict(+self._errors),
            "error_examples": [
                {
                    "kind": kind,
                    "problem": text_format.task.write_problem(problem),
                    "expected": text_format.join(without_end(text_format.worked(problem))),
                    "output": text_format.join(done.output),
                }
                for kind, shown in self._shown.items()
                for problem, done in shown.items()
            ],
        }
