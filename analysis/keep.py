"""Prints what the docs need of a sweep, given its JSON and cost on standard input."""

import json
import sys
from pathlib import Path

from arith_jax.files import read_json

_OF_A_RUN = "settings", "seed", "parameters"
_OF_A_RESULT = "step", "loss", "train_accuracy", "id_accuracy", "ood_accuracy"
_OF_A_CELL = "length", "alpha", "examples", "correct", "accuracy", "in_training", "errors"


def main() -> None:
    sweep = json.load(sys.stdin)
    summary = read_json(Path(sweep.pop("report")).with_name("summary.json"))
    sweep["runs"] = [
        {key: run[key] for key in _OF_A_RUN}
        | {"result": {key: run["result"][key] for key in _OF_A_RESULT}}
        | {"cells": [{key: cell[key] for key in _OF_A_CELL} for cell in run["cells"]]}
        for run in summary["runs"]
    ]
    print(json.dumps(sweep, separators=(",", ":")))


if __name__ == "__main__":
    main()
