"""Gives the stored scores of any runs as rows, for a notebook."""

import numbers
from collections.abc import Sequence
from typing import Any

from arith_jax.comparison import FIT
from arith_jax.comparison.names import labelled
from arith_jax.comparison.reading import Found, read_runs
from arith_jax.comparison.settings import Setting, settings_of
from arith_jax.errors import InputError
from arith_jax.report.tables import DataTables
from arith_jax.types import PathLike


def load_results(
    *directories: PathLike, threshold: float = FIT, all_steps: bool = False
) -> dict[str, list[dict[str, Any]]]:
    """Returns a report's data as lists of rows, each ready for `pandas.DataFrame`.

    It reads the scores that the runs have stored, and writes nothing. Every row has its setting's
    name, its seed and every config key. The key `loss` is in the column `config.loss`.

    Args:
        *directories: Every run at or below these is read.
        threshold: The accuracy in its training range from which a run has `fit`.
        all_steps: Gives the cells of every scored checkpoint. By default, a run gives only those
            of the checkpoint that the report's tables show.

    Returns:
        Five lists: `runs` has a row for each reported run, `lengths` for each cell of a test by
        length, `metrics` for each measurement in training, `grids` for each cell over both
        operands' lengths, and `tuning` for each tuning run.
    """
    named = labelled(read_settings(directories, threshold)[0])
    tables = DataTables(named, every_key=True, all_steps=all_steps)
    return {name: list(rows) for name, rows in tables.all().items()}


def read_settings(directories: Sequence[PathLike], threshold: float) -> tuple[list[Setting], Found]:
    """Returns the settings of the reported runs below these directories, and all that was found."""
    if not (isinstance(threshold, numbers.Real) and 0 <= threshold <= 1):
        raise InputError(f"The threshold is a share from 0 to 1, such as 0.9, not {threshold!r}.")
    found = read_runs(directories)
    if not found.runs:
        raise InputError(
            "These directories hold no reported run. Tuning runs enter a report through their "
            "sweep, so name the sweep's directory."
        )
    return settings_of(found.runs, float(threshold)), found
