"""What a report needs of each run, as plain data."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from arith_jax.config.model_source import source_of
from arith_jax.config.schema import changed_keys, short_key
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime.progress import say
from arith_jax.storage import files, paths
from arith_jax.storage.identity import answering, changes, own_code
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import RunDirectory
from arith_jax.types import PathLike

# These change what is recorded about a model, but not the model.
_BOOKKEEPING = ("seed", "checkpoint_every", "eval", "lattice_sample", "test.", "data.tfds_dir")


def find_runs(directories: Sequence[PathLike]) -> list[RunDirectory]:
    """Returns the runs at or below these directories, each once."""
    found: dict[Path, Path] = {}
    for directory in map(paths.path_of, directories):
        below = list(_walk(directory, set()))
        if not below:
            cause = "it holds none" if directory.is_dir() else "there is no such directory"
            raise InputError(f"No run in {directory}: {cause}. `train` and `sweep` make them.")
        found |= {paths.absolute(path): path for path in below}
    return [RunDirectory.open(path) for path in found.values()]


def _walk(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Yields the runs below a directory. It follows links, but none twice."""
    if not directory.is_dir() or (real := paths.absolute(directory)) in visited:
        return
    visited.add(real)
    if RunDirectory.is_run(directory):
        yield directory
        return
    for child in paths.children(directory):
        yield from _walk(child, visited)


def each_seed_once(runs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keeps one of the runs with the same settings and seed: that with the most results."""
    kept: dict[str, dict[str, Any]] = {}
    for run in sorted(runs, key=lambda x: (not x["result"], -len(x["cells"]))):
        first = kept.setdefault(repr((sorted(run["settings"].items()), run["seed"])), run)
        if first is not run:
            say(f"warning: {run['workdir']} is left out: {first['workdir']} has its seed.")
    chosen = {run["workdir"] for run in kept.values()}
    return [run for run in runs if run["workdir"] in chosen]


def summarize(run: RunDirectory) -> dict[str, Any]:
    """Returns a run's stored scores as plain data.

    `settings` holds the keys that shape the model and differ from their defaults.
    """
    settings = {
        key: value
        for key, value in changed_keys(run.config).items()
        if not key.startswith(_BOOKKEEPING)
    }
    if not run.trained_here:
        settings["weights"] = paths.absolute(run.path).name
    present = _present_code(run)
    # A piece that has not changed gets one hash, whichever way of hashing its run stored.
    changed, sources = changes(run.identity, present), _sources(run)
    sources |= {key: x for key, x in present.items() if key in sources and key not in changed}
    settings |= {f"hash_of_{short_key(key)}": x[:8] for key, x in sources.items()}
    if server := files.read_if_whole(run.server):
        settings["server"] = server["server"]
    result = (files.read_if_whole(run.result) if run.finished else None) or {}
    stored = (
        files.read_if_whole(x) for x in paths.children(run.path / "lengths") if x.suffix == ".json"
    )
    tests = list(filter(None, stored))
    if any(changes(x.get("identity"), present) for x in (result, *tests)):
        say(f"warning: Results that other code gave in {run.path} are left out. Score it again.")
        result = {} if changes(result.get("identity"), present) else result
        tests = [test for test in tests if not changes(test.get("identity"), present)]
    settings |= {f"scored_by_{short_key(x)}": present[x][:8] for x in changed}
    newest = max((test["step"] for test in tests), default=None)
    tests = [test for test in tests if test["step"] == newest]
    if newest not in (None, result.get("step", run.config.steps)):
        settings["scored_at_step"] = newest
    for cell in (
        x for test in tests if not test.get("training_set_known", True) for x in test["cells"]
    ):
        if "maybe_in_training" not in cell:  # Such a stored cell says 0 for what is unknown.
            cell["in_training"] = None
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
        "metrics": (metrics := run.read_metrics()),
        **({} if result or not run.trained_here else {"so_far": _so_far(run, metrics, newest)}),
        "rounds": [row for row in metrics if "round" in row],
        "lengths_step": newest,
        "bigram_table": tests[0].get("bigram_table") if tests else None,
        "lengths_seconds": sum(test["seconds"] for test in tests),
        "training_set_known": all(test.get("training_set_known", True) for test in tests),
        "cells": [cell for cell in cells if cell["examples"]],
        "unanswered": sum(sum(x.get("unanswered", {}).values()) for x in (result, *cells)),
    }


def _so_far(run: RunDirectory, metrics: list[dict[str, Any]], step: int | None) -> float | None:
    """Returns an unfinished run's test accuracy at the step that was scored, or else its latest."""
    ended = [files.read_if_whole(run.result_at(step))] if step is not None else []
    rows = [row for row in metrics if step is None or row["step"] <= step]
    return next((x.get("id_accuracy") for x in (*ended, *reversed(rows)) if x), None)


def _sources(run: RunDirectory) -> dict[str, str]:
    """Returns the hashes of what the config names but does not fix."""
    found = run.identity | ({"weights": run.origin["sha256"]} if "sha256" in run.origin else {})
    if earlier := run.config.init_from and files.read_if_whole(run.earlier):
        found["init_from"] = earlier["sha256"]
    unhashed = run.config.data.train_file and "data.train_file" not in found
    if unhashed and (copy := files.read_if_whole(run.problems)):  # As in the first release.
        found["data.train_file"] = hashlib.sha256("\n".join(copy["d1"]).encode()).hexdigest()
    return found


def _present_code(run: RunDirectory) -> dict[str, str]:
    try:
        run.require_code_outside()
        return answering(own_code(run.config))
    except InputError:  # A user's own piece may not be importable from here.
        return {}


def _parameters(run: RunDirectory) -> int | None:
    if not source_of(run.config).has_weights:
        return None
    try:
        run.require_code_outside()
        experiment = Experiment.from_config(run.config, run)
    except InputError:  # A user's own piece may not be importable from here.
        return None
    return sum(leaf.size for leaf in jax.tree.leaves(experiment.abstract_params()))
