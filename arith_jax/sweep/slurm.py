"""Submits the shards of a sweep that are neither finished nor queued, as a Slurm job array."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from arith_jax.errors import InputError
from arith_jax.storage import files, locks, paths
from arith_jax.sweep import job
from arith_jax.sweep.runner import Sweep
from arith_jax.sweep.shards import FOLDER, outcome_file, shards_of, units_of

_MAX_DEFAULT_SHARDS = 100


def submit(
    sweep: Sweep, count: int | None, options: Sequence[str], dry_run: bool
) -> dict[str, Any]:
    """Returns the runs, the shards that were `submitted` and `queued`, and the array's `job`."""
    if not (shutil.which("sbatch") and shutil.which("squeue")):
        raise InputError("Slurm's sbatch and squeue are not on the PATH. Run this on a login node.")
    if paths.is_remote(sweep.workdir):
        raise InputError("Slurm's jobs need a work directory on the cluster's shared file system.")
    for option in options:
        if option.startswith(("--array", "-a", "--wrap", "--clusters", "-M")):
            raise InputError(f"A sweep sets its own array, on this cluster. Leave out {option}.")
    groups = units_of(sweep, sweep.group or len(sweep.runs))
    count = count or min(len(groups), _MAX_DEFAULT_SHARDS)
    rows, folder = sweep.listing(sweep.runs), sweep.workdir / FOLDER
    result: dict[str, Any] = {**rows, "shards": count, "job": None, "report": None}
    plan = job.plan_of(sweep, count)
    name = f"plan_{hashlib.sha256(json.dumps(plan).encode()).hexdigest()[:12]}.json"

    def missing_shards(jobs: dict[str, str]) -> dict[str, list[int]]:
        queued = _queued(jobs, name)  # First, so that a job that ends meanwhile counts as finished.
        pending = sweep.pending(sweep.runs)
        shards = enumerate(shards_of(sweep, count))
        missing = {index for index, runs in shards if any(x.name in pending for x in runs)}
        return {"submitted": sorted(missing - queued), "queued": sorted(queued)}

    def earlier_jobs() -> dict[str, str]:
        return dict((files.read_if_whole(folder / "slurm.json") or {}).get("jobs", {}))

    if dry_run:
        return result | missing_shards(earlier_jobs())
    with locks.writing(sweep.workdir):
        result |= missing_shards(jobs := earlier_jobs())
        sweep.record()
        if not result["submitted"]:
            return result | {"report": None if result["queued"] else sweep.write_report()}
        files.write_json(folder / name, plan)
        for index in result["submitted"]:  # Its failures are tried again, so the report must wait.
            outcome_file(sweep, index, count).unlink(missing_ok=True)
        result["job"] = _sbatch(paths.absolute(folder / name), result["submitted"], options)
        files.write_json(folder / "slurm.json", {"jobs": jobs | {result["job"]: name}})
    return result


def _queued(jobs: dict[str, str], plan: str) -> set[int]:
    """Returns the shards that wait or run. `jobs` has the plan of each array that we submitted."""
    lines = _call("squeue", "--me", "--all", "--array", "--noheader", "--format=%F %K").splitlines()
    ours = [(array, index) for array, index in map(str.split, lines) if array in jobs]
    for array, _ in ours:
        if jobs[array] != plan:
            raise InputError(
                f"Job {array} is training another set of runs or shards in this directory. Wait "
                f"for it, or stop it with `scancel {array}`. Its runs then resume."
            )
    return {int(index) for _, index in ours}


def _sbatch(plan: paths.Path, shards: Sequence[int], options: Sequence[str]) -> str:
    """Submits the array, and returns its id. The user's options override all but the last two."""
    command = shlex.join([sys.executable, "-m", job.__name__, str(plan)])
    # A job finds the user's pieces where this process does, such as beside the config file.
    places = shlex.quote(os.pathsep.join(map(os.path.abspath, sys.path)))
    # With `exec`, the signal that ends a job reaches the sweep, which then saves its runs.
    script = f'#!/bin/sh\nPYTHONPATH={places} exec {command} "$SLURM_ARRAY_TASK_ID"\n'
    log = f"--output={str(plan.parent).replace('%', '%%')}/%A_%a.log"
    defaults = "--job-name=arith-jax", "--requeue", "--open-mode=append", log
    array = f"--array={','.join(map(str, shards))}"
    return _call("sbatch", *defaults, *options, array, "--parsable", script=script).split(";")[0]


def _call(*words: str, script: str = "") -> str:
    """Runs one of Slurm's commands, and returns what it prints."""
    # Defaults of the user's for `squeue` could hide our jobs.
    environment = {name: x for name, x in os.environ.items() if not name.startswith("SQUEUE_")}
    done = subprocess.run(words, input=script, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise InputError(f"{words[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout.strip()
