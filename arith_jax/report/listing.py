"""Lists runs one by one, with the keys in which they differ, for `arith-jax runs`."""

from collections.abc import Sequence
from typing import Any

from arith_jax.comparison import FIT
from arith_jax.comparison.names import ALL_KEYS, full_key
from arith_jax.comparison.reading import read_runs
from arith_jax.comparison.rows import RunRow
from arith_jax.config.schema import parse_value
from arith_jax.errors import InputError, quoted, unknown
from arith_jax.storage.rundir import STATUSES
from arith_jax.types import PathLike

_SUPERSEDED = "superseded"


def list_runs(directories: Sequence[PathLike], where: Sequence[str] = ()) -> dict[str, Any]:
    """Returns what `arith-jax runs --json` prints.

    Args:
        directories: Every run at or below these is listed.
        where: Conditions of the form KEY=VALUE. A run must meet one for each key that they name.
    """
    found = read_runs(directories)
    statuses = {run: run.status for run in (*found.runs, *found.tuning)}
    statuses |= dict.fromkeys(found.superseded, _SUPERSEDED)
    wanted = _conditions(where, list(statuses))

    def meets(run: RunRow) -> bool:
        return all(
            (statuses[run] if key == "status" else run[key]) in x for key, x in wanted.items()
        )

    reported, tuning = (
        list(filter(meets, x)) for x in (found.runs + found.superseded, found.tuning)
    )
    reported.sort(key=lambda run: run.workdir)
    return {
        "runs": _rows(reported, statuses, _scores),
        "tuning": _rows(tuning, statuses, _validation),
    }


def _conditions(texts: Sequence[str], runs: Sequence[RunRow]) -> dict[str, list[Any]]:
    """Returns the values that each key may have."""
    wanted: dict[str, list[Any]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"Write --where as KEY=VALUE, such as seed=0, not {quoted(text)}.")
        if key == "status" and value not in (statuses := (*STATUSES, _SUPERSEDED)):
            raise unknown("status", value, statuses)
        if key != "status":
            key = full_key(key, (x for run in runs for x in run.keys), _differing(runs))
        parsed = value if key == "status" else None if value == "None" else parse_value(key, value)
        wanted.setdefault(key, []).append(parsed)
    return wanted


def _differing(runs: Sequence[RunRow]) -> list[str]:
    keys = dict.fromkeys([*ALL_KEYS, *(key for run in runs for key in run.keys)])
    return [key for key in keys if len({run[key] for run in runs}) > 1]


def _rows(runs: Sequence[RunRow], statuses: dict[RunRow, str], scores: Any) -> list[dict[str, Any]]:
    keys = _differing(runs)
    return [
        {
            "workdir": run.workdir,
            "status": statuses[run],
            "settings": {key: run[key] for key in keys},
            # A run that has not ended gives its latest measurement.
            **scores(run, run.result or (run.metrics[-1] if run.metrics else {})),
            "error": run.error,
        }
        for run in runs
    ]


def _scores(run: RunRow, measured: dict[str, Any]) -> dict[str, Any]:
    """Returns a reported run's main scores. Those by length are at its trained alpha, if scored."""
    alphas = {cell.alpha for cell in run.cells if cell.alpha is not None}
    alpha = min(alphas, key=lambda x: (x != run["data.alpha"], x), default=None)
    cells = [x for x in run.cells if x.alpha == alpha and x.scored]
    return {
        **{key: measured.get(key) for key in ("step", "id_accuracy", "ood_accuracy")},
        "fit": run.fits(FIT),
        "alpha": alpha,
        "lengths": {str(cell.length): cell.accuracy for cell in cells},
        "unanswered": run.unanswered,
    }


def _validation(run: RunRow, measured: dict[str, Any]) -> dict[str, Any]:
    score = measured.get("validation", {})
    return {
        "step": measured.get("step"),
        "validation_accuracy": score.get("accuracy"),
        "validation_loss": score.get("loss"),
    }
