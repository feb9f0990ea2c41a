"""Next-token probabilities, and their distance between problems that the rule calls equivalent.

The distance at a position is the total variation between the two distributions. Both problems
continue the same text: the model's greedy output for their class's representative.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from arith_jax.errors import InputError
from arith_jax.evals.lattice.numbers import problems_of
from arith_jax.evals.lattice.window import Window, check_sample
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.inspection import watch
from arith_jax.runtime.progress import progress_bar
from arith_jax.tasks.base import Problem, Symbols

MAX_PROBLEMS = 16
LONGEST_TEXT = 1_000
MAX_ENUMERATED = 10**6
SAMPLE_OF_A_LARGE_WINDOW = 100_000
_CHUNK = 20_000
_CELLS_PER_SIDE = 40


def papers_problems(model: LoadedModel) -> list[Problem]:
    """Returns the problems of Xu et al.'s Figure 3, adapted to the model's rule.

    Each of the paper's two operands appears with and without an extra digit, which goes at the
    lowest place that the rule replaces. Operands that are too wide for the model are left out.
    """
    rule = model.experiment.data.rule(model.step)
    papers = [(128, 3), (256, 4)] if rule.task.sign == "*" else [(349, 1), (705, 2)]
    a, b = (
        reading.of_numbers(number) + np.array([0, digit % reading.base * reading.base**power])
        for (number, digit), reading in zip(papers, (rule.a, rule.b), strict=True)
        for power in [min(reading.constants, default=reading.kept or 0)]
    )
    # A model that reads no more digits than it was trained on has no equivalent problems.
    readable = rule.task.base**model.experiment.format.layout.max_length
    a, b = (side[[x < readable for x in side.tolist()]] for side in (a, b))
    return problems_of(rule.task, np.repeat(a, len(b)), np.tile(b, len(a)))


def side_by_side(loaded: LoadedModel, problems: Sequence[Problem]) -> dict[str, Any]:
    """Returns each problem's next-token probabilities along its own greedy output.

    If the task has a rule, the result also has the distance between every two of the problems that
    the rule makes equivalent.
    """
    text_format, task = loaded.experiment.format, loaded.experiment.task
    longest = max(text_format.outline(problem).length for problem in problems)
    if len(problems) > MAX_PROBLEMS or longest > LONGEST_TEXT:
        raise InputError(
            f"`eval probs` takes at most {MAX_PROBLEMS} problems, with worked texts of at most "
            f"{LONGEST_TEXT:,} tokens. Here there are {len(problems)}, of up to {longest:,}."
        )
    completions = loaded.complete(problems)
    texts = [done.text(text_format) for done in completions]
    names = list(map(task.write_problem, problems))
    rows = zip(names, completions, texts, _probabilities(loaded, problems, texts), strict=True)
    shown = [
        {"problem": name, "answer": done.as_text(text_format), "tokens": text}
        | {"probabilities": probabilities_TxV[: len(text)].tolist()}
        for name, done, text, probabilities_TxV in rows
    ]
    result = {"vocabulary": text_format.vocabulary, "problems": shown, "rule": None}
    if not task.has_lattice:
        return result | {"distances": []}
    rule, distances = loaded.experiment.data.rule(loaded.step), []
    classes = list(map(rule.representative, problems))
    texts = _greedy(loaded, classes)
    along_NxTxV = _probabilities(loaded, problems, texts)
    for i, j in itertools.combinations(range(len(problems)), 2):
        if classes[i] == classes[j]:
            by_position = _variation(along_NxTxV[i], along_NxTxV[j])[: len(texts[i])].tolist()
            pair = {"problems": [names[i], names[j]], "by_position": by_position}
            distances.append(pair | {"distance": max(by_position, default=0.0)})
    return result | {"rule": str(rule), "distances": distances}


def over_window(
    model: LoadedModel, a: range, b: range, sample: int | None, seed: int
) -> dict[str, Any]:
    """Measures the distance between each pair in a window and its representative under the rule.

    A pair's distance is taken at the output position where the two distributions differ most. Pairs
    that are their own representatives are skipped. If `sample` is given, or the window has more
    than `MAX_ENUMERATED` pairs, only a sample is measured. Returns the mean distance, the farthest
    pair and a coarse grid of means.
    """
    window, rule = (
        Window.checked(a, b, model.experiment.format),
        model.experiment.data.rule(model.step),
    )
    a, b = window.a, window.b
    if sample is None and window.pairs > MAX_ENUMERATED:
        sample = SAMPLE_OF_A_LARGE_WINDOW
    if sample is not None:
        check_sample(sample, seed)
    a_N, b_N = window.sample(np.random.RandomState(seed), sample) if sample else window.operands()
    pairs, (read_a, read_b) = len(a_N), rule.operands(a_N, b_N)
    beyond = (read_a != a_N) | (read_b != b_N)
    if not beyond.any():
        raise InputError(
            f"Under the rule {rule}, each of these pairs stands for itself, so there is no "
            "distance to measure. Choose a window that reaches beyond the training range."
        )
    a_N, b_N, distances = a_N[beyond], b_N[beyond], []
    with progress_bar("distances", len(a_N), "pairs") as bar:
        for start in range(0, len(a_N), _CHUNK):
            chunk = a_N[start : start + _CHUNK], b_N[start : start + _CHUNK]
            representatives = problems_of(rule.task, *rule.operands(*chunk))
            classes = {x: n for n, x in enumerate(dict.fromkeys(representatives))}
            index, texts = [classes[x] for x in representatives], _greedy(model, list(classes))
            theirs = _probabilities(model, list(classes), texts)[index]
            own = _probabilities(model, problems_of(rule.task, *chunk), [texts[n] for n in index])
            distances.append(_variation(own, theirs).max(axis=1))
            bar.update(len(index))

    found = np.concatenate(distances).astype(np.float64)
    mean, margin, worst = found.mean(), 1.96 * found.std() / len(found) ** 0.5, found.argmax()
    edges = [np.linspace(x.start, x.stop, min(len(x), _CELLS_PER_SIDE) + 1) for x in (a, b)]
    sums, counts = (np.histogram2d(a_N, b_N, edges, weights=x)[0] for x in (found, None))
    return {
        "a": [a.start, a.stop],
        "b": [b.start, b.stop],
        "rule": str(rule),
        "sample_seed": seed if sample else None,
        "pairs": pairs,
        "compared": len(found),
        "mean_distance": mean,
        "interval": [max(mean - margin, 0), min(mean + margin, 1)] if sample else None,
        "farthest": {"a": int(a_N[worst]), "b": int(b_N[worst]), "distance": found[worst]},
        "cells": np.where(counts > 0, sums / np.maximum(counts, 1), np.array(None)).tolist(),
    }


def _greedy(model: LoadedModel, problems: Sequence[Problem]) -> list[Symbols]:
    return [done.text(model.experiment.format) for done in model.complete(problems)]


def _probabilities(
    model: LoadedModel, problems: Sequence[Problem], texts: Sequence[Symbols]
) -> np.ndarray:
    """Returns the next-token probabilities (NxTxV), with zeros after each text's end."""
    lengths_N = np.array(list(map(len, texts)))
    if not lengths_N.all():
        raise InputError("A problem is longer than the model's position scheme can read.")
    found_NxTxV = watch(model.experiment.model(), model.predictor, problems, texts)[0]
    return found_NxTxV * (np.arange(lengths_N.max()) < lengths_N[:, None])[..., None]


def _variation(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return abs(p - q).sum(axis=-1) / 2
