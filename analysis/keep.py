"""Prints what the docs need of a sweep, given its JSON and cost on standard input."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from arith_jax.report.summary import summarize
from arith_jax.storage.rundir import RunDirectory

_SCORES = "step", "train_accuracy", "id_accuracy", "ood_accuracy", "rule_agreement"
_OF_A_RESULT = *_SCORES, "loss", "seconds", "early_stop", "counts"
_OF_A_CELL = (
    *("length", "alpha", "examples", "correct", "accuracy", "in_training", "errors"),
    *("bigram_correct", "token_accuracy"),
)


def _only(row: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: row[key] for key in keys if key in row}


def _kept(workdir: str) -> dict[str, Any]:
    run = summarize(RunDirectory.open(workdir))
    return _only(run, ("settings", "seed", "parameters", "unanswered")) | {
        "result": _only(run["result"], _OF_A_RESULT),
        "cells": [_only(cell, _OF_A_CELL) for cell in run["cells"]],
        "metrics": [_only(row, _SCORES) for row in run["metrics"] if "rule_agreement" in row],
    }


def main() -> None:
    sweep = json.load(sys.stdin)
    del sweep["report"]
    sweep["runs"] = [_kept(run["workdir"]) for run in sweep["runs"]]
    print(json.dumps(sweep, separators=(",", ":")))


if __name__ == "__main__":
    main()
