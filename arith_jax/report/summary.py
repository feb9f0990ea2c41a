"""What a report needs of each run, as plain data."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from arith_jax.config.model_source import source_of
from arith_jax.config.schema import changed_keys
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import RunDirectory
from arith_jax.types import PathLike

# These change what is recorded about a model, but not the model.
_BOOKKEEPING = ("seed", "checkpoint_every", "eval_", "lattice_sample", "test.", "data.tfds_dir")


def find_runs(directories: Sequence[PathLike]) -> list[RunDirectory]:
    """The runs at or below these directories, each once."""
    found: dict[Path, Path] = {}
    for directory in map(paths.path_of, directories):
        below = list(_walk(directory))
        if not below:
            cause = "it holds none" if directory.is_dir() else "there is no such directory"
            raise InputError(f"No run in {directory}: {cause}. `train` and `sweep` make them.")
        found |= {paths.absolute(path): path for path in below}
    return [RunDirectory.open(path) for path in found.values()]


def _walk(directory: Path) -> Iterator[Path]:
    if RunDirectory.is_run(directory):
        yield directory
        return
    for child in paths.children(directory):
        if paths.is_remote(child) or not os.path.islink(child):
            yield from _walk(child)


def summarize(run: RunDirectory) -> dict[str, Any]:
    """`settings` holds the keys that shape the model and differ from their defaults."""
    settings = {
        key: value
        for key, value in changed_keys(run.config).items()
        if not key.startswith(_BOOKKEEPING)
    }
    if not run.trained_here:
        settings["weights"] = paths.absolute(run.path).name
    result = files.read_json(run.result) if run.finished else {}
    tests = [
        files.read_json(path) for path in paths.children(run.lengths) if path.suffix == ".json"
    ]
    newest = max((test["step"] for test in tests), default=None)
    tests = [test for test in tests if test["step"] == newest]
    # Where a cell was scored twice, the larger sample stands, whatever it found.
    cells = sorted((cell for test in tests for cell in test["cells"]), key=lambda x: x["examples"])
    cells = list({(cell["length"], cell["alpha"]): cell for cell in cells}.values())
    return {
        "workdir": str(run.path),
        "settings": settings,
        "seed": run.config.seed,
        "status": "finished" if result else "unfinished" if run.trained_here else "imported",
        "parameters": _parameters(run),
        "result": {
            key: value for key, value in result.items() if key not in ("lattice", "lengths")
        },
        "metrics": run.read_metrics(),
        "lengths_step": newest,
        "bigram_table": tests[0].get("bigram_table") if tests else None,
        "lengths_seconds": sum(test["seconds"] for test in tests),
        "cells": [cell for cell in cells if cell["examples"]],
        "unanswered": sum(sum(x.get("unanswered", {}).values()) for x in (result, *cells)),
    }


def _parameters(run: RunDirectory) -> int | None:
    if not source_of(run.config).has_weights:
        return None
    try:
        experiment = Experiment.from_config(run.config, run)
    except InputError:  # A user's own piece may not be importable from here.
        return None
    return sum(leaf.size for leaf in jax.tree.leaves(experiment.abstract_params()))
