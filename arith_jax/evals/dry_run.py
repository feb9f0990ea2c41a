"""Counts the requests that an evaluation would send to an endpoint, without sending any."""

import dataclasses
import tempfile
from collections.abc import Callable
from typing import Any

from arith_jax.errors import InputError
from arith_jax.evals.lattice.numbers import lattice_task, problems_of
from arith_jax.evals.lattice.window import Window, check_sample
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.served.endpoint import Counting
from arith_jax.storage import paths
from arith_jax.tasks.base import Problem


def count_requests(loaded: LoadedModel, evaluate: Callable[[LoadedModel], Any]) -> dict[str, Any]:
    """Runs `evaluate` on a stand-in model that counts requests, and returns the counts.

    The counts are what `--dry_run` prints. Whatever the evaluation stores goes to a temporary
    folder.
    """
    if loaded.experiment.source.has_weights:
        raise InputError("A dry run counts an endpoint's requests, and endpoint.url is not set.")
    counting = Counting(loaded.experiment, loaded.run)
    with tempfile.TemporaryDirectory() as scratch:
        evaluate(dataclasses.replace(loaded, answerer=counting, scratch=paths.as_path(scratch)))
    return counting.totals


MAX_SERVED_PAIRS = 100_000


def pair_requests(
    loaded: LoadedModel, a: range, b: range, sample: int | None, seed: int
) -> dict[str, Any]:
    """Counts the requests needed to score a window of the lattice, or a sample of the window.

    Raises `InputError` for more than `MAX_SERVED_PAIRS` pairs.
    """
    return count_requests(
        loaded, lambda model: model.complete(_problems(model, a, b, sample, seed))
    )


def _problems(
    loaded: LoadedModel, a: range, b: range, sample: int | None, seed: int
) -> list[Problem]:
    text_format = loaded.experiment.format
    window = Window.checked(a, b, text_format)
    if sample is not None:
        check_sample(sample, seed)
    if (pairs := sample or window.pairs) > MAX_SERVED_PAIRS:
        raise InputError(
            f"{pairs:,} pairs take too many requests for an endpoint: the limit is "
            f"{MAX_SERVED_PAIRS:,}. Narrow --a and --b, or use --sample. --dry_run counts first."
        )
    a_N, b_N = next(window.samples(seed, sample, sample)) if sample else window.operands()
    return problems_of(lattice_task(text_format), a_N, b_N)
