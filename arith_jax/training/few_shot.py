"""Scores a few-shot run, which trains nothing and shows its training problems in the prompt."""

import time
from typing import Any

from arith_jax.errors import InputError
from arith_jax.evals.dry_run import count_requests
from arith_jax.evals.final import FinalTests
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.splits import score_splits
from arith_jax.experiment import Experiment
from arith_jax.inference.completion import FAILED
from arith_jax.inference.predict import Predictor
from arith_jax.runtime import backend, hosts
from arith_jax.served.endpoint import Served
from arith_jax.storage import checkpoints
from arith_jax.storage.rundir import RunDirectory
from arith_jax.types import Params


def score_prompted(
    experiment: Experiment, run: RunDirectory, tests: FinalTests, params: Params | None
) -> dict[str, Any]:
    """Scores a few-shot run on its splits and final tests, and stores and returns the result.

    If `params` is given, it is saved as the checkpoint of step 0. Otherwise the model is the run's
    stored checkpoint, or its endpoint. Raises `InputError` if any request to an endpoint failed.
    """
    started = time.perf_counter()
    if params is not None:
        hosts.on_lead(lambda: checkpoints.save(run.checkpoints, 0, params=params))
        loaded = LoadedModel(experiment, Predictor.of(experiment, params), run, 0)
    elif experiment.source.has_weights:
        loaded = LoadedModel.of(run, experiment)
    else:  # This command names the URL itself.
        loaded = LoadedModel(experiment, Served(experiment, run, url_is_named=True), run, 0)
    result: dict[str, Any] = {
        "step": 0,
        "loss": None,
        "parameters": experiment.parameter_count,
        **score_splits(experiment, loaded.answerer, 0),
        **loaded.exposure._asdict(),
        "seconds": time.perf_counter() - started,
        "timed_from": 0,
        "platform": backend.describe(),
        **tests.run(loaded),
        "identity": loaded.identity,
        **loaded.confounds,
    }
    parts = result, *(result.get(key, {}) for key in ("lengths", "grid", "validation"))
    if failed := sum(x.get("unanswered", {}).get(FAILED, 0) for x in parts):
        raise InputError(
            f"Requests failed for {failed:,} problems, so the run is not finished. The other "
            "replies are stored: the same command asks for these alone."
        )
    return run.store_result(result)


def count_requests_of_run(
    experiment: Experiment, run: RunDirectory, tests: FinalTests
) -> dict[str, Any]:
    """Counts the requests that an endpoint's run would send."""

    def evaluate(loaded: LoadedModel) -> None:
        score_splits(experiment, loaded.answerer, 0)
        tests.run(loaded)

    return count_requests(LoadedModel(experiment, Served(experiment, run), run, 0), evaluate)
