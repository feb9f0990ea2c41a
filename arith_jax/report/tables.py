"""A report's tables, as rows for its CSV files and its page."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from arith_jax.comparison.settings import Setting, Summary, did_fit, varied_keys
from arith_jax.evals.counts import wilson_interval
from arith_jax.evals.mistakes import KINDS, shortest_examples
from arith_jax.evals.splits import ACCURACIES
from arith_jax.inference.completion import UNANSWERED
from arith_jax.storage.csv_files import writing_csv
from arith_jax.storage.paths import Path

Row = dict[str, Any]

_SCORES = "step", "loss", "train_accuracy", "id_accuracy", "ood_accuracy", "rule_agreement"
_WATCHED = "test_loss", "learning_rate", "gradient_norm", "weight_norm"
_OF_ROUNDS = "round", "frontier", "kept_share", "right_share"
_COUNTS = "examples", "correct", "accuracy", "distinct", "in_training"


def csv_tables(named: Mapping[str, Setting]) -> dict[str, list[Row]]:
    """Returns the rows of each CSV file.

    Every row starts with its run's setting, the keys that vary, and the seed.
    """
    keys = varied_keys(list(named.values()))
    runs = [
        ({"setting": name, **{key: setting[key] for key in keys}, "seed": run["seed"]}, run)
        for name, setting in named.items()
        for run in setting.runs
    ]
    kinds = kinds_in(cell["errors"] for _, run in runs for cell in run["cells"])
    return {
        "runs": [head | _run_row(run) for head, run in runs],
        "lengths": [
            head | _cell_row(run, cell, kinds) for head, run in runs for cell in run["cells"]
        ],
        "metrics": [
            head | {key: row.get(key) for key in (*_SCORES, *_WATCHED, *_OF_ROUNDS, "mean_loss")}
            for head, run in runs
            for row in run["metrics"]
        ],
    }


def kinds_in(counts: Iterable[Mapping[str, int]]) -> list[str]:
    """Returns our kinds of mistake, and then the faults of a user's environment."""
    return list(dict.fromkeys([*KINDS, *(kind for found in counts for kind in found)]))


def _run_row(run: Summary) -> Row:
    result = run["result"]
    counts = result.get("counts", {})
    return {
        "status": run["status"],
        **{key: result.get(key) for key in _SCORES},
        "parameters": run["parameters"],
        "seconds": result.get("seconds"),
        "timed_from": result.get("timed_from"),
        "lengths_seconds": run["lengths_seconds"],
        **{key: result.get("platform", {}).get(key) for key in ("device_kind", "devices", "cores")},
        "workdir": run["workdir"],
        "unanswered": run["unanswered"],
        **{f"{name}_scored": counts.get(name, {}).get("scored") for name in ACCURACIES},
        "fit": did_fit(run),
        **{key: (run["rounds"] or [{}])[-1].get(key) for key in ("frontier", "uses_truth")},
    }


def _cell_row(run: Summary, cell: Row, kinds: Sequence[str]) -> Row:
    # The first release's stored intervals count repeated problems too.
    counts = cell["correct"], cell["examples"], cell["distinct"]
    low, high = wilson_interval(*counts) if cell["interval"] else (None, None)
    return {
        "step": run["lengths_step"],
        "problems": "carries" if cell["alpha"] is None else "random",
        **{key: cell[key] for key in ("length", "alpha", *_COUNTS)},
        "low": low,
        "high": high,
        "bigram_correct": cell.get("bigram_correct"),
        **{kind: cell["errors"].get(kind, 0) for kind in kinds},
        **{kind: cell.get("unanswered", {}).get(kind, 0) for kind in UNANSWERED},
        "fit": did_fit(run),
        "token_accuracy": cell.get("token_accuracy"),
        "self_trained": cell.get("self_trained", False),
    }


def mistakes(setting: Setting) -> Row:
    """Returns each kind of mistake's count and shortest example, over all seeds and cells."""
    cells = [cell for run in setting.runs for cell in run["cells"]]
    counts = sum((collections.Counter(cell["errors"]) for cell in cells), collections.Counter())
    known = all(cell["in_training"] is not None for cell in cells)
    return {
        "examples": sum(cell["examples"] for cell in cells),
        "in_training": sum(cell["in_training"] for cell in cells) if known else None,
        "counts": counts,
        "shown": shortest_examples(cells),
    }


def beside_bigram(setting: Setting) -> Row | None:
    """Returns the lowest seed's bigram table, and by length its counts and the model's."""
    cells = [cell for run in setting.runs for cell in run["cells"] if "bigram_correct" in cell]
    if not cells:
        return None
    totals: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for cell in sorted(cells, key=lambda cell: cell["length"]):
        totals[cell["length"]].update(
            {x: cell[x] for x in ("examples", "correct", "bigram_correct")}
        )
    table = next(run["bigram_table"] for run in setting.runs if run["bigram_table"])
    return {"table": table, "lengths": totals}


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    with writing_csv(path, rows[0] if rows else ["setting", "seed"]) as write:
        for row in rows:
            write(row.values())
