"""Prints what the docs need of a sweep, given its JSON and cost on standard input.

The JSON of `arith-jax runs` serves as well.

Its arguments are ranges of lengths, such as 41:99, into which the cells are then pooled.
"""

import json
import statistics
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from arith_jax.comparison.reading import read_run
from arith_jax.comparison.rows import Score
from arith_jax.comparison.settings import shaping_keys
from arith_jax.storage.rundir import RunDirectory

_SCORES = "step", "train_accuracy", "id_accuracy", "ood_accuracy", "rule_agreement"
_OF_A_RESULT = *_SCORES, "loss", "seconds", "early_stop", "counts"
_OF_A_CELL = (
    *("length", "alpha", "examples", "correct", "accuracy", "in_training", "errors"),
    *("bigram_correct", "token_accuracy", "self_trained", "last_label_accuracy"),
)
_OF_A_ROUND = (
    *("round", "step", "frontier", "kept_share", "right_share", "right_share_unfiltered"),
    *("samples", "output_lengths", "accuracy_by_length", "uses_truth"),
)


def _only(row: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: row[key] for key in keys if key in row}


def _cell(score: Score) -> dict[str, Any]:
    stored = score._asdict() | {"examples": score.scored, "accuracy": score.accuracy}
    return _only(stored, _OF_A_CELL)


def _pooled(cells: Sequence[Mapping[str, Any]], first: int, last: int) -> dict[str, Any]:
    """Returns one cell for a range of lengths, with their counts and their mean accuracies."""
    band = [cell for cell in cells if first <= cell["length"] <= last]
    counts = {key: sum(cell[key] for cell in band) for key in ("examples", "correct")}
    means = "accuracy", "token_accuracy", "last_label_accuracy"
    shares = {key: statistics.fmean(cell[key] for cell in band) for key in means}
    return {"length": first, "last": last, "alpha": band[0]["alpha"], **counts, **shares}


def _kept(workdir: str, bands: Sequence[Sequence[int]] = ()) -> dict[str, Any]:
    run = read_run(RunDirectory.open(workdir))
    cells = list(map(_cell, run.cells))
    return {
        "settings": shaping_keys(run) | dict(run.sources),
        "seed": run.seed,
        "parameters": run.parameters,
        "unanswered": run.unanswered,
        "result": _only(run.result, _OF_A_RESULT),
        "cells": [_pooled(cells, *band) for band in bands] or cells,
        "metrics": [_only(row, _SCORES) for row in run.metrics if "rule_agreement" in row],
        "rounds": [_only(row, _OF_A_ROUND) for row in run.rounds],
    }


def main() -> None:
    sweep = json.load(sys.stdin)
    sweep = {key: x for key, x in sweep.items() if key not in ("report", "tuning")}
    bands = [list(map(int, text.split(":"))) for text in sys.argv[1:]]
    sweep["runs"] = [_kept(run["workdir"], bands) for run in sweep["runs"]]
    print(json.dumps(sweep, separators=(",", ":")))


if __name__ == "__main__":
    main()
