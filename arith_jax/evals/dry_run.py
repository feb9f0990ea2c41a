"""Counts the requests that an evaluation would send to an endpoint, by running it without any."""

import dataclasses
import tempfile
from collections.abc import Callable
from typing import Any

from arith_jax.errors import InputError
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.served.endpoint import Counting
from arith_jax.storage import paths


def count_requests(loaded: LoadedModel, evaluate: Callable[[LoadedModel], Any]) -> dict[str, Any]:
    """Runs an evaluation on a model that only counts, and returns what `--dry_run` prints.

    Whatever the evaluation stores goes to a temporary folder.
    """
    if loaded.experiment.source.has_weights:
        raise InputError("A dry run counts an endpoint's requests, and endpoint.url is not set.")
    counting = Counting(loaded.experiment, loaded.run)
    with tempfile.TemporaryDirectory() as scratch:
        evaluate(dataclasses.replace(loaded, answerer=counting, scratch=paths.as_path(scratch)))
    return counting.totals
