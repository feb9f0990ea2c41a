"""Stores the scores of a finished standard comparison in the package, in a file for each panel.

python -m analysis.publish DIRECTORY...
"""

import json
import pathlib
import sys
from collections.abc import Sequence
from typing import Any

from arith_jax.comparison.published import FOLDER, PANEL
from arith_jax.comparison.reading import read_runs
from arith_jax.comparison.rows import RunRow
from arith_jax.comparison.settings import Setting, grouped, settings_of
from arith_jax.storage.files import FORMAT_VERSION

_MEASURED = "step", "loss", "id_accuracy", "ood_accuracy", "counts", "seconds", "platform"
_OF_A_CELL = "length", "alpha", "correct", "scored", "distinct", "in_training", "errors"
_OF_A_TRIAL = "seed", "status", "correct", "scored", "loss"


def _only(source: object, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _run(run: RunRow) -> dict[str, Any]:
    return _only(run, ("seed", "status", "error", "parameters", "lengths_seconds")) | {
        "exposure": run.shown and run.shown.exposure,
        "measured": {key: x for key, x in run.result.items() if key in _MEASURED},
        "cells": [_only(cell, _OF_A_CELL) for cell in run.cells],
    }


def _setting(setting: Setting) -> dict[str, Any]:
    choice = setting.choice
    if not (choice and choice.chosen and choice.is_settled and setting.ended == setting.runs):
        sys.exit(f"The setting of {setting.runs[0].workdir} is not tuned, or has not ended.")
    return {
        "keys": {key: x for key, x in setting.runs[0].keys.items() if key != "seed"},
        "candidates": [
            {"keys": x.keys, "trials": [_only(trial, _OF_A_TRIAL) for trial in x.trials]}
            for x in choice.candidates
        ],
        "chosen": choice.candidates.index(choice.chosen),
        "runs": list(map(_run, setting.runs)),
    }


def publish(directories: Sequence[str], folder: pathlib.Path) -> None:
    """Writes a file for each panel below the directories, with a line for each setting."""
    settings = settings_of(read_runs(directories).runs)
    for panel in grouped(settings, lambda x: tuple(x[key] for key in PANEL)):
        lines = ",\n".join(json.dumps(_setting(x), separators=(",", ":")) for x in panel)
        text = f'{{"format_version":{FORMAT_VERSION},"settings":[\n{lines}\n]}}\n'
        (folder / f"{'_'.join(panel[0][key] for key in PANEL)}.json").write_text(text, "utf-8")


if __name__ == "__main__":
    publish(sys.argv[1:], pathlib.Path(str(FOLDER)))
