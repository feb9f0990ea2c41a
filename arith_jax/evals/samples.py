"""Scores several samples of each problem: pass@k, and the accuracy of their majority vote."""

import collections
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from arith_jax.inference.completion import Completion
from arith_jax.inference.predict import Predictor
from arith_jax.inference.sampling import Sampling, majority
from arith_jax.tasks.base import Problem

_SAMPLES_AT_ONCE = 50_000


class Outcome(NamedTuple):
    """Holds how many of one problem's samples were correct, and whether their majority vote was."""

    correct: int
    vote_is_correct: bool


def sample_outcomes(
    predictor: Predictor, problems: Sequence[Problem], sampling: Sampling
) -> dict[Problem, Outcome]:
    """Samples answers to the problems, a chunk at a time, and returns each problem's `Outcome`."""
    size, outcomes = max(1, _SAMPLES_AT_ONCE // sampling.count), dict[Problem, Outcome]()
    for start in range(0, len(problems), size):
        some = problems[start : start + size]
        outcomes.update(zip(some, map(_outcome, predictor.sample(some, sampling)), strict=True))
    return outcomes


def _outcome(samples: Sequence[Completion]) -> Outcome:
    winner, _ = majority([x.scored for x in samples if x.answer is not None])
    return Outcome(sum(x.correct for x in samples), winner == samples[0].wanted)


def sample_scores(outcomes: collections.Counter[Outcome], samples: int) -> dict[str, Any]:
    """Returns a cell's `pass_at_k` and `vote`, given how many problems had each outcome."""
    total, bits = outcomes.total(), range(samples.bit_length())
    reported = sorted({samples, *(k for n in bits for k in (2**n, 10**n) if k < samples)})
    return {
        "pass_at_k": {
            str(k): math.fsum(n * pass_at_k(samples, x.correct, k) for x, n in outcomes.items())
            / total
            for k in reported
        },
        "vote": sum(n for x, n in outcomes.items() if x.vote_is_correct) / total,
    }


def pass_at_k(samples: int, correct: int, k: int) -> float:
    """Returns the chance that k of a problem's samples include a correct one (Chen et al. 2021).

    The k are drawn without replacement from `samples` samples, of which `correct` are correct. The
    result is an unbiased estimate for k new samples, which 1 - (1 - correct / samples)^k is not.
    """
    return 1 - math.comb(samples - correct, k) / math.comb(samples, k)
