"""Projects the hidden state at the prompt's last token, as in Figure 4 of Xu et al.

A problem's class is the units digit of its true answer, or the first symbol if that is no number.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import distance

from arith_jax.data.space import Rng
from arith_jax.errors import InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.inference.inspection import watch
from arith_jax.tasks.base import Problem

MAX_EXAMPLES = 5_000
_DRAWS_PER_EXAMPLE = 50


def representations(models: Sequence[LoadedModel], examples: int, seed: int) -> dict[str, Any]:
    """Projects each model's hidden states on three principal components, for one set of problems.

    The problems avoid every run's known training set. Half are drawn in the first run's training
    range and half beyond it. If that run's `data.ood_digits` is 0, only the half in range is drawn.
    """
    first = models[0].experiment
    for loaded in models:
        loaded.experiment.source.require_symbols("`eval repr`")
    if len({loaded.run.config.task for loaded in models}) > 1:
        raise InputError("The runs have different tasks, so no problem suits them all.")
    if not (10 <= examples <= MAX_EXAMPLES and 0 <= seed < 2**32):
        raise InputError(
            f"`eval repr` takes 10 to {MAX_EXAMPLES:,} examples, and a seed from 0 to 2**32 - 1."
        )
    runs = {str(loaded.run.path): loaded for loaded in models}
    trained = frozenset().union(*(loaded.seen.problems for loaded in runs.values()))
    rng, halves = Rng((seed, 4)), []
    space = first.data.space
    for draw in (space.in_range, space.beyond)[: 1 + bool(first.config.data.ood_digits)]:
        fresh: dict[Problem, None] = {}
        for problem in map(draw, itertools.repeat(rng, _DRAWS_PER_EXAMPLE * examples)):
            if problem not in trained:
                fresh[problem] = None
            if len(fresh) == examples // 2:
                break
        halves.append(list(fresh))
    if not halves[0]:
        raise InputError("Between them, the runs trained on every problem in range that came up.")

    problems, place = list(itertools.chain(*halves)), -1 if first.task.writes_numbers else 0
    classes = np.array([first.task.solve(problem)[place] for problem in problems])
    counts = np.unique(classes, return_counts=True)[1]
    return {
        "seed": seed,
        "class": "units digit of the true answer" if place else "first symbol of the true answer",
        "problems": list(map(first.task.write_problem, problems)),
        "classes": classes.tolist(),
        "in_range": len(halves[0]),
        "chance": float((counts * (counts - 1)).sum() / len(problems) / (len(problems) - 1)),
        "panels": [_panel(loaded, problems, len(halves[0]), classes) for loaded in models],
    }


def principal_components(states_NxD: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the points on their first three principal components, and the components' shares.

    A component's share is the fraction of the total variance that it explains.
    """
    centred = states_NxD - states_NxD.mean(axis=0, dtype=np.float64)
    centred = np.pad(centred, ((0, 0), (0, max(3 - centred.shape[1], 0))))
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    return left[:, :3] * sizes[:3], sizes[:3] ** 2 / ((sizes**2).sum() or 1)


def separation(points_NxD: np.ndarray, classes_N: np.ndarray) -> float:
    """Returns the share of points whose nearest other point has their class."""
    distances = distance.squareform(distance.pdist(points_NxD))
    np.fill_diagonal(distances, np.inf)
    return float(np.mean(classes_N[distances.argmin(axis=1)] == classes_N))


def _panel(
    loaded: LoadedModel, problems: list[Problem], in_range: int, classes_N: np.ndarray
) -> dict[str, Any]:
    any_text = loaded.experiment.format.vocabulary[:1]
    states = watch(
        loaded.experiment.model(), loaded.predictor, problems, [any_text] * len(problems)
    )[1]
    points, variance = principal_components(states)
    return {
        "workdir": str(loaded.run.path),
        "step": loaded.step,
        "id_accuracy": sum(x.correct for x in loaded.complete(problems[:in_range])) / in_range,
        "separation": separation(points, classes_N),
        "full_separation": separation(states, classes_N),
        "explained_variance": variance.tolist(),
        "points": points.round(3).tolist(),
    }
