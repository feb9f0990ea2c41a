"""Trains whichever runs of a sweep are not finished, and keeps its record."""

import contextlib
from collections.abc import Sequence
from typing import Any

from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime.progress import progress_bar
from arith_jax.storage import files
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import TRAINED, RunDirectory
from arith_jax.sweep.plan import PlannedRun
from arith_jax.sweep.shares import Share
from arith_jax.sweep.workers import Job, train_all
from arith_jax.training.finished import standing_result

_RECORD = "sweep.json"


def pending_runs(runs: Sequence[PlannedRun], workdir: Path) -> list[PlannedRun]:
    """Raises `InputError` if the directory holds anything that the sweep would overwrite."""
    if (workdir / _RECORD).exists():
        files.read_json(workdir / _RECORD)
    else:
        files.require_vacant(workdir, "sweep")
    stored = [RunDirectory(workdir / run.name, run.config, {"kind": TRAINED}) for run in runs]
    return [run for run, x in zip(runs, stored, strict=True) if not (x.exists() and _stands(x))]


def _stands(run: RunDirectory) -> bool:
    try:
        return standing_result(Experiment.from_config(run.config, run), run) is not None
    except files.NewerFormatError:
        raise
    except InputError:  # Its worker then reports the cause, and the other runs go on.
        return False


def run_sweep(
    runs: Sequence[PlannedRun],
    groups: Sequence[Sequence[PlannedRun]],
    workdir: Path,
    parts: Sequence[Share],
) -> list[dict[str, Any]]:
    """Trains the groups. Gives each run's name, settings and status, and its result or error."""
    jobs = [Job({str(workdir / x.name): x.config.to_dict() for x in group}) for group in groups]
    listed = [{"name": run.name, "settings": run.settings} for run in runs]
    files.write_json(workdir / _RECORD, {"runs": listed})

    errors: dict[str, str] = {}
    with (
        progress_bar("sweep", len(runs), "runs", len(runs) - sum(map(len, groups))) as bar,
        contextlib.closing(train_all(jobs, parts)) as outcomes,
    ):
        for job, failed in outcomes:
            if failed:
                errors |= failed
                bar.set_postfix(failed=len(errors), refresh=False)
            bar.update(len(job.configs))

    def outcome(path: Path, steps: int) -> dict[str, Any]:
        if str(path) in errors:
            return {"status": "failed", "error": errors[str(path)]}
        run = RunDirectory.open(path)
        result = run.result if steps == run.config.steps else run.result_at(steps)
        return {"status": "finished", **files.read_json(result)}

    return [
        row | {"workdir": str(workdir / x.name)} | outcome(workdir / x.name, x.config.steps)
        for row, x in zip(listed, runs, strict=True)
    ]
