"""Times a report without figures: `python -m benchmarks.report`.

The runs are made up, and are stored as the product stores them. Each has a cell of random sums and
one of worst-case carries at every length, and each cell beyond training has mistakes.
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import arith_jax
from arith_jax.config.schema import make_config
from arith_jax.evals.mistakes import thin_out_examples
from arith_jax.storage import paths
from arith_jax.storage.rundir import RunDirectory
from arith_jax.storage.scores import TEST, Exposure, store_score

SIZES = {"200 runs at 1,000 lengths": (200, 1_000), "5 runs at 5,000 lengths": (5, 5_000)}
_SEEDS, _EXAMPLES = 5, 200
_EXPOSURE = Exposure(3, 3, False)._asdict()


def _cell(length: int, alpha: float | None, correct: int) -> dict[str, Any]:
    texts = {"problem": "7" * 2 * length, "expected": "7" * length, "output": "7" * length}
    wrong = _EXAMPLES - correct
    return {
        **{"length": length, "alpha": alpha, "examples": _EXAMPLES, "correct": correct},
        **{"accuracy": correct / _EXAMPLES, "in_training": 0, "maybe_in_training": 0},
        **{"token_accuracy": 0.9, "interval": [0.0, 1.0], "distinct": _EXAMPLES},
        "errors": {"wrong_digit": wrong} if wrong else {},
        "error_examples": [{"kind": "wrong_digit", **texts}] * min(wrong, 2),
    }


def _store_runs(folder: Path, runs: int, lengths: int) -> None:
    rng = np.random.default_rng(0)
    for index in range(runs):
        keys = {"seed": index % _SEEDS, "model.window": 1 + index // _SEEDS, "test.lengths": "3"}
        run = RunDirectory(paths.path_of(folder / str(index)), make_config(keys))
        common = {"step": run.config.steps, "identity": {}, "seconds": 1.0, **_EXPOSURE}
        with run.writing(parameters=1_000):
            run.store_result(common | {"id_accuracy": 1.0})
        cells = [
            _cell(length, alpha, int(rng.integers(_EXAMPLES)) if length > 3 else _EXAMPLES)
            for length in range(1, lengths + 1)
            for alpha in (0.1, None)
        ]
        thin_out_examples(cells)
        score = {"role": TEST, "examples": _EXAMPLES, "bigram_table": None, "cells": cells}
        store_score(run.path / "lengths", common | score)


def measure() -> dict[str, dict[str, float]]:
    """Returns the seconds for each size, beside those that parsing its stored scores takes."""
    found = {}
    for name, size in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            _store_runs(folder := Path(scratch, "runs"), *size)
            started = time.perf_counter()
            for file in folder.glob("*/lengths/*.json"):
                json.loads(file.read_bytes())
            parsed = time.perf_counter()
            arith_jax.write_report(folder, Path(scratch, "report"), figures=False)
            found[name] = {"parsing": parsed - started, "report": time.perf_counter() - parsed}
    return found


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
