"""Submits the shards of a sweep that are neither finished nor queued, as a Slurm job array."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from arith_jax.errors import InputError, quoted
from arith_jax.runtime.backend import PLAIN
from arith_jax.storage import files, locks, paths
from arith_jax.sweep import job
from arith_jax.sweep.runner import Sweep
from arith_jax.sweep.shards import FOLDER, outcome_file, shards_of, units_of

_MAX_DEFAULT_SHARDS = 100
_OWN_ARRAY = "A sweep sets its own array, on this cluster."
_REFUSED = {
    **dict.fromkeys(("--array", "-a", "--wrap", "--clusters", "-M"), _OWN_ARRAY),
    **dict.fromkeys(("--quiet", "-Q"), "A sweep must read the id of its job from sbatch."),
    "--test-only": "A sweep's own --dry_run says what it would submit.",
}


def submit(
    sweep: Sweep, count: int | None, options: Sequence[str], throttle: int | None, dry_run: bool
) -> dict[str, Any]:
    """Returns the runs, the shards that were `submitted` and `queued`, and the array's `job`."""
    if not (shutil.which("sbatch") and shutil.which("squeue")):
        raise InputError("Slurm's sbatch and squeue are not on the PATH. Run this on a login node.")
    if paths.is_remote(sweep.workdir):
        raise InputError("Slurm's jobs need a work directory on the cluster's shared file system.")
    _require_usable(options)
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
        stored = (files.read_if_whole(folder / "slurm.json") or {}).get("jobs", {})
        return {_job_in(printed) or printed: plan for printed, plan in stored.items()}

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
        result["job"] = _sbatch(
            paths.absolute(folder / name), result["submitted"], options, throttle
        )
        files.write_json(folder / "slurm.json", {"jobs": jobs | {result["job"]: name}})
    return result


def _require_usable(options: Sequence[str]) -> None:
    """Refuses what would hide the array from us, since the next command would submit it again."""
    for option in options:
        name = option.partition("=")[0]
        # sbatch takes any unambiguous beginning of an option's name.
        spelled = [x for x in _REFUSED if x.startswith(name) and len(name) > 3 and name[:2] == "--"]
        if known := [*spelled, *(x for x in _REFUSED if x == option[:2])]:
            raise InputError(f"{_REFUSED[known[0]]} Leave out {option}.")
    for variable in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS"):
        if os.environ.get(variable):
            raise InputError(f"{_OWN_ARRAY} Unset {variable}.")


def _job_in(printed: str) -> str | None:
    """Returns the job's id from what `sbatch --parsable` prints, after any site's greeting."""
    return next(reversed(re.findall(r"^(\d+)(?:;\S+)?\s*$", printed, re.MULTILINE)), None)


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


def _sbatch(
    plan: paths.Path, shards: Sequence[int], options: Sequence[str], throttle: int | None
) -> str:
    """Submits the array, and returns its id. The user's options override all but the last two."""
    command = shlex.join([sys.executable, "-m", job.__name__, str(plan)])
    # A job finds the user's pieces where this process does, such as beside the config file.
    settings = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # These decide the results, so they must arrive under --export=NONE too.
    settings |= {x: os.environ[x] for x in ("XLA_FLAGS", PLAIN) if x in os.environ}
    environment = " ".join(f"{name}={shlex.quote(x)}" for name, x in settings.items())
    # With `exec`, the signal that ends a job reaches the sweep, which then saves its runs.
    script = f'#!/bin/sh\n{environment} exec {command} "$SLURM_ARRAY_TASK_ID"\n'
    log = f"--output={str(plan.parent).replace('%', '%%')}/%A_%a.log"
    defaults = "--job-name=arith-jax", "--requeue", "--open-mode=append", log
    array = f"--array={','.join(map(str, shards))}" + f"%{throttle}" * bool(throttle)
    printed = _call("sbatch", *defaults, *options, array, "--parsable", script=script)
    if not (found := _job_in(printed)):
        raise InputError(
            f"sbatch printed {quoted(printed, 200)}, which has no job's id. Look in `squeue`, and "
            "cancel any job named arith-jax that it has made before you submit again."
        )
    return found


def _call(*words: str, script: str = "") -> str:
    """Runs one of Slurm's commands, and returns what it prints."""
    # Defaults of the user's for `squeue` could hide our jobs.
    environment = {name: x for name, x in os.environ.items() if not name.startswith("SQUEUE_")}
    done = subprocess.run(words, input=script, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise InputError(f"{words[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout.strip()
