"""Gives the stored scores of any runs as rows, for a notebook."""

import numbers
from collections.abc import Sequence
from typing import Any

from arith_jax.comparison import FIT
from arith_jax.comparison.names import labelled
from arith_jax.comparison.published import with_published
from arith_jax.comparison.reading import Found, read_runs
from arith_jax.comparison.settings import Setting, settings_of
from arith_jax.errors import InputError
from arith_jax.report.tables import DataTables
from arith_jax.types import PathLike


def load_results(
    *directories: PathLike, threshold: float = FIT, all_steps: bool = False, published: bool = False
) -> dict[str, list[dict[str, Any]]]:
    """Reads the stored scores of runs as lists of rows, each list ready for `pandas.DataFrame`.

    The lists hold the data of a report's CSV files. Nothing is scored, and nothing is written.
    Every row has its setting's name, its seed and every config key. The config key `loss` is in the
    column `config.loss`.

    Args:
        *directories: One or more directories. Every run at or below them is read.
        threshold: The accuracy, from 0 to 1, that a run needs in its training range for its column
            `fit` to be true.
        all_steps: If True, the result has the scores of every checkpoint that was scored. By
            default, a run gives only the scores of the checkpoint that a report's tables show.
        published: If True, the rows of the published comparison of schemes are added, with
            "published" in their column `scores`. Runs under another protocol are then refused.

    Returns:
        A dictionary of five lists, in which each row is a dictionary.

        - `runs` has a row for each reported run, which is any run but a tuning run or one that a
          later choice of candidate has superseded.
        - `lengths` has a row for each cell of a test by length.
        - `metrics` has a row for each measurement during training.
        - `grids` has a row for each cell of a test over the lengths of both operands.
        - `tuning` has a row for each tuning run.

    Example:
        >>> results = arith_jax.load_results("runs/quickstart")
        >>> seeds = [row["seed"] for row in results["runs"]]
    """
    named = labelled(read_settings(directories, threshold, published)[0])
    tables = DataTables(named, every_key=True, all_steps=all_steps)
    return {name: list(rows) for name, rows in tables.all().items()}


def read_settings(
    directories: Sequence[PathLike], threshold: float, published: bool
) -> tuple[list[Setting], Found]:
    """Returns the settings of the reported runs below these directories, and all that was found.

    With `published`, the published settings of the same panels follow.
    """
    if not (isinstance(threshold, numbers.Real) and 0 <= threshold <= 1):
        raise InputError(f"The threshold is a share from 0 to 1, such as 0.9, not {threshold!r}.")
    found = read_runs(directories)
    if not found.runs:
        raise InputError(
            "These directories hold no reported run. Tuning runs enter a report through their "
            "sweep, so name the sweep's directory."
        )
    runs = with_published(found.runs) if published else found.runs
    return settings_of(runs, float(threshold)), found
