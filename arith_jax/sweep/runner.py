"""Trains whichever runs of a sweep are not finished, and keeps its record."""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from arith_jax import files
from arith_jax.progress import progress_bar
from arith_jax.rundir import TRAINED, RunDirectory
from arith_jax.sweep.plan import PlannedRun
from arith_jax.sweep.workers import Job, train_all

_RECORD = "sweep.json"


def pending_runs(runs: Sequence[PlannedRun], workdir: Path) -> list[PlannedRun]:
    """Raises `InputError` if the directory holds anything that the sweep would overwrite."""
    if (workdir / _RECORD).exists():
        files.read_json(workdir / _RECORD)
    else:
        files.require_vacant(workdir, "sweep")
    stored = [RunDirectory(workdir / run.name, run.config, {"kind": TRAINED}) for run in runs]
    return [run for run, x in zip(runs, stored, strict=True) if not (x.exists() and x.finished)]


def run_sweep(runs: Sequence[PlannedRun], workdir: Path, per_gpu: int = 1) -> list[dict[str, Any]]:
    """Each run's name, settings and status, with its result or the cause of its failure."""
    jobs = [
        Job(run.config.to_dict(), workdir / run.name, workdir / f"{run.name}.log")
        for run in pending_runs(runs, workdir)
    ]
    workdir.mkdir(parents=True, exist_ok=True)
    listed = [{"name": run.name, "settings": run.settings} for run in runs]
    files.write_json(workdir / _RECORD, {"runs": listed})

    errors: dict[Path, str] = {}
    if jobs:
        with (
            tempfile.TemporaryDirectory(prefix="arith_jax_", ignore_cleanup_errors=True) as cache,
            progress_bar("sweep", len(runs), "runs", len(runs) - len(jobs)) as bar,
            contextlib.closing(train_all(jobs, Path(cache), per_gpu)) as outcomes,
        ):
            for job, error in outcomes:
                if error is not None:
                    errors[job.workdir] = error
                    bar.set_postfix(failed=len(errors), refresh=False)
                bar.update()

    def outcome(path: Path) -> dict[str, Any]:
        if path in errors:
            return {"status": "failed", "error": errors[path]}
        return {"status": "finished", **files.read_json(RunDirectory.open(path).result)}

    paths = [workdir / run.name for run in runs]
    return [row | {"workdir": str(x)} | outcome(x) for row, x in zip(listed, paths, strict=True)]
