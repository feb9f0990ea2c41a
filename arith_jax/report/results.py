"""Reads the stored scores of any runs, as the summaries of a report or as its rows."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from arith_jax.comparison.settings import FIT, labelled, settings_of
from arith_jax.errors import InputError
from arith_jax.report.summary import each_seed_once, find_runs, summarize
from arith_jax.report.tables import csv_tables
from arith_jax.types import PathLike


def load_results(*directories: PathLike, threshold: float = FIT) -> dict[str, list[dict[str, Any]]]:
    """Returns the rows of a report's `runs`, `metrics` and `lengths`, for `pandas.DataFrame`.

    It reads the scores that the runs have stored, and writes nothing.

    Args:
        *directories: Every run at or below these is read.
        threshold: The accuracy in its training range from which a run has `fit`.
    """
    return csv_tables(labelled(settings_of(summaries(directories, threshold, {}))))


def summaries(
    directories: Sequence[PathLike], threshold: float, names: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Returns each run's summary, with the threshold and the names that the report gives it."""
    if not directories:
        raise InputError("Name a directory that holds runs.")
    if not (isinstance(threshold, numbers.Real) and 0 <= threshold <= 1):
        raise InputError(f"The threshold is a share from 0 to 1, such as 0.9, not {threshold!r}.")
    if not all(isinstance(x, str) and x for pair in names.items() for x in pair):
        raise InputError('Each name is a text and its new text, as in {"rope": "RoPE"}.')
    runs = each_seed_once([summarize(run) for run in find_runs(directories)])
    return [run | {"threshold": float(threshold), "names": dict(names)} for run in runs]
