"""Trains whichever runs of a sweep are not finished, on this machine's worker processes."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from arith_jax.config.model_source import source_of
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime.backend import in_words, require_platform
from arith_jax.runtime.progress import progress_bar, say
from arith_jax.storage import files
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import TRAINED, RunDirectory
from arith_jax.sweep.plan import PlannedRun, plan_groups
from arith_jax.sweep.shares import Share, shares
from arith_jax.sweep.workers import Job, in_subprocess, train_all
from arith_jax.training.finished import standing_result
from arith_jax.training.train import train_run

_RECORD = "sweep.json"
Row = dict[str, Any]


class Machine(NamedTuple):
    """Describes how this machine trains some runs: in which groups, and on which processes."""

    platform: dict[str, Any]
    groups: list[list[PlannedRun]]
    parts: list[Share]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Holds a sweep's runs, and how they are to be trained."""

    runs: Sequence[PlannedRun]
    workdir: Path
    group: int | None = None
    runs_per_gpu: int = 1
    report: bool = True
    platform: str | None = None
    """The one that is required, if any."""

    def pending(self, runs: Sequence[PlannedRun]) -> set[str]:
        """Returns the names of those runs that are not finished.

        Raises `InputError` if the directory holds anything that the sweep would overwrite.
        """
        try:
            files.require_vacant(self.workdir, "sweep")
        except InputError:  # The record is the first file, so this order suits racing shards too.
            if not (self.workdir / _RECORD).exists():
                raise
            files.read_json(self.workdir / _RECORD)
        stored = {
            x.name: RunDirectory(self.workdir / x.name, x.config, {"kind": TRAINED}) for x in runs
        }
        return {name for name, run in stored.items() if not (run.exists() and _stands(run))}

    def record(self) -> None:
        """Marks the directory as a sweep's, and lists its runs there."""
        listed = [{"name": run.name, "settings": run.settings} for run in self.runs]
        files.write_json(self.workdir / _RECORD, {"runs": listed})

    def listing(self, runs: Sequence[PlannedRun]) -> list[Row]:
        """Returns a row for each run, with its status, and for an endpoint its requests."""
        pending = self.pending(runs)
        rows = [
            self._row(x) | {"status": "pending" if x.name in pending else "finished"} for x in runs
        ]
        for row, run in zip(rows, runs, strict=True):
            if not source_of(run.config).has_weights:
                row["requests"] = train_run(run.config, row["workdir"], dry_run=True)["requests"]
        return rows

    def machine_for(self, runs: Sequence[PlannedRun]) -> Machine:
        """Checks the platform, and divides it among these runs. It writes nothing."""
        with in_subprocess() as worker:  # This process must leave accelerators free.
            platform = worker.call(require_platform, self.platform)
            # Not of the pending runs alone: a resumed run must get as many devices as it had.
            groups = plan_groups(runs, self.group, platform)
            parts = worker.call(shares, max(len(groups), 1), self.runs_per_gpu)
        return Machine(platform, groups, parts)

    def train(
        self, runs: Sequence[PlannedRun], pending: set[str], machine: Machine
    ) -> dict[str, Any]:
        """Trains those of the runs that are pending. Returns each one's result or error."""
        platform, groups, parts = machine
        say(in_words(platform))
        configs = (
            {str(self.workdir / x.name): x.config.to_dict() for x in group if x.name in pending}
            for group in groups
        )
        errors: dict[str, str] = {}
        with (
            progress_bar("sweep", len(runs), "runs", len(runs) - len(pending)) as bar,
            contextlib.closing(train_all([Job(x) for x in configs if x], parts)) as outcomes,
        ):
            for job, failed in outcomes:
                if failed:
                    errors |= failed
                    bar.set_postfix(failed=len(errors), refresh=False)
                bar.update(len(job.configs))
        rows = [self._outcome(run, errors) for run in runs]
        return {"runs": rows, "failed": len(errors), "report": None, "platform": platform}

    def write_report(self) -> str | None:
        """Reports on the runs that have begun, if a report is wanted. Returns the page's path."""
        if not self.report:
            return None
        from arith_jax.report.page import write_report  # matplotlib is slow to import.

        begun = [str(x) for run in self.runs if RunDirectory.is_run(x := self.workdir / run.name)]
        with in_subprocess() as worker:  # Attention maps need a backend.
            return str(worker.call(write_report, begun, str(self.workdir / "report"))["html"])

    def _row(self, run: PlannedRun) -> Row:
        return {"name": run.name, "settings": run.settings, "workdir": str(self.workdir / run.name)}

    def _outcome(self, run: PlannedRun, errors: dict[str, str]) -> Row:
        row = self._row(run)
        if row["workdir"] in errors:
            return row | {"status": "failed", "error": errors[row["workdir"]]}
        stored, steps = RunDirectory.open(row["workdir"]), run.config.steps
        result = stored.result if steps == stored.config.steps else stored.result_at(steps)
        return row | {"status": "finished", **files.read_json(result)}


def _stands(run: RunDirectory) -> bool:
    try:
        return standing_result(Experiment.from_config(run.config, run), run) is not None
    except files.NewerFormatError:
        raise
    except InputError:  # Its worker then reports the cause, and the other runs go on.
        return False
