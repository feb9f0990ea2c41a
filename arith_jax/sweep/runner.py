"""Trains whichever runs of a sweep are not finished, on this machine's worker processes."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from arith_jax.comparison.choice import DIVERGED, Choice, best_first, read_candidates, read_trial
from arith_jax.comparison.reading import ALL_DIVERGED, runs_below
from arith_jax.config.model_source import source_of
from arith_jax.config.own_code import own_pieces
from arith_jax.config.schema import changed_keys, make_config
from arith_jax.errors import InputError
from arith_jax.experiment import Experiment
from arith_jax.runtime.backend import in_words, require_platform
from arith_jax.runtime.progress import progress_bar, say
from arith_jax.storage import files, locks
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import FAILED, FINISHED, PENDING, RunDirectory
from arith_jax.storage.sweep_record import RECORD, Declared, SweepRecord, Tuning, reported_name
from arith_jax.sweep.declare import directory_of, trials_of
from arith_jax.sweep.plan import PlannedRun, plan_groups
from arith_jax.sweep.provenance import Provenance
from arith_jax.sweep.shares import Share, shares
from arith_jax.sweep.workers import Job, in_subprocess, train_all
from arith_jax.training.finished import require_same_code, standing_result
from arith_jax.training.train import train_run

Row = dict[str, Any]
_SECONDS_TO_RECORD = 60
"""How long a shard waits while others, which started with it, write the record."""
_NO_CHOICE = "A tuning run of this setting failed, so no candidate has been chosen yet."


class Machine(NamedTuple):
    """Describes how this machine trains some runs: in which groups, and on which processes."""

    platform: dict[str, Any]
    groups: list[list[PlannedRun]]
    parts: list[Share]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Holds the reported runs that one command asks for, and how they are to be trained."""

    runs: Sequence[PlannedRun]
    workdir: Path
    group: int | None = None
    runs_per_gpu: int = 1
    report: bool = True
    platform: str | None = None
    """The one that is required, if any."""
    tuning: Mapping[str, Tuning] = dataclasses.field(default_factory=dict)
    """Maps the folder of each tuned setting to its candidates and tuning seeds."""
    provenance: Provenance | None = None
    """The command. A Slurm job has none, since the command that submitted it is recorded."""

    def trials(self, runs: Sequence[PlannedRun]) -> list[PlannedRun]:
        """Returns the tuning runs of these runs' settings."""
        tuned = {run.folder: run for run in runs if run.folder in self.tuning}
        return [x for folder, run in tuned.items() for x in trials_of(run, self.tuning[folder])]

    def choices(self, runs: Sequence[PlannedRun]) -> dict[str, Choice]:
        """Returns the choice of each tuned setting among these runs, by its folder."""
        found = {}
        for folder, run in {x.folder: x for x in runs if x.folder in self.tuning}.items():
            candidates = read_candidates(
                self.workdir, folder, self.tuning[folder], changed_keys(run.config)
            )
            ranked = best_first(candidates) if all(x.ended for x in candidates) else []
            found[folder] = Choice(candidates, next(iter(ranked), None))
        return found

    def pending(self, runs: Sequence[PlannedRun]) -> set[str]:
        """Returns the names of those runs that are not finished, or whose setting is being tuned.

        Raises `InputError` if the directory holds anything that the sweep would overwrite, or runs
        of the same pieces whose code has changed since.
        """
        try:
            files.require_vacant(self.workdir, "sweep")
        except InputError:  # The record is the first file, so this order suits racing shards too.
            if not (self.workdir / RECORD).exists():
                raise
        trials = self.trials(runs)
        self._require_same_code([*runs, *trials])
        for trial in trials:
            self._directory(trial).exists()
        chosen = _with_choices(runs, self.choices(runs))
        return {name for name, run in chosen.items() if not (run and self._stands(run))}

    def record(self, locked: bool = True) -> None:
        """Adds the runs and the command to the sweep's record, which also marks its directory.

        Unless the caller has `locked` the directory, this takes the lock if there is news.
        """
        deadline = time.monotonic() + _SECONDS_TO_RECORD
        while (record := self._merged()) != SweepRecord.read(self.workdir):
            try:
                with contextlib.nullcontext() if locked else locks.writing(self.workdir):
                    (record if locked else self._merged()).write(self.workdir)
                break
            except locks.InUseError:
                if time.monotonic() > deadline:
                    raise
        if self.provenance:
            self.provenance.store(self.workdir)

    def listing(self, runs: Sequence[PlannedRun]) -> dict[str, list[Row]]:
        """Returns rows for the `runs` and their `tuning` runs, with an endpoint's requests."""
        pending, choices = self.pending(runs), self.choices(runs)
        chosen, trials = _with_choices(runs, choices), self.trials(runs)
        shown = [chosen[run.name] or run for run in runs]
        rows = [
            self._row(x, choices.get(run.folder))
            | {"status": PENDING if run.name in pending else FINISHED}
            for run, x in zip(runs, shown, strict=True)
        ]
        tuning = [self._row(x) | {"status": self._trial_status(x)} for x in trials]
        for row, run in zip(rows + tuning, shown + trials, strict=True):
            if not source_of(run.config).has_weights:
                row["requests"] = train_run(run.config, row["workdir"], dry_run=True)["requests"]
        return {"runs": rows, "tuning": tuning}

    def machine_for(self, runs: Sequence[PlannedRun]) -> Machine:
        """Checks the platform, and divides it among these runs. It writes nothing."""
        with in_subprocess() as worker:  # This process must leave accelerators free.
            platform = worker.call(require_platform, self.platform)
            # Not of the pending runs alone: a resumed run must get as many devices as it had.
            groups = plan_groups(runs, self.group, platform)
            parts = worker.call(shares, max(len(groups), 1), self.runs_per_gpu)
        return Machine(platform, groups, parts)

    def prepare(self, runs: Sequence[PlannedRun]) -> tuple[set[str], Machine]:
        """Makes every check that comes before writing. Returns what `train` takes."""
        return self.pending(runs), self.machine_for(self.trials(runs) or runs)

    def train(
        self, runs: Sequence[PlannedRun], pending: set[str], machine: Machine
    ) -> dict[str, Any]:
        """Trains the tuning runs, and then the pending runs. Returns each one's result or error."""
        say(in_words(machine.platform))
        errors, trials = dict[str, str](), self.trials(runs)
        if trials:
            waiting = {x.name for x in trials if self._trial_status(x) == PENDING}
            errors |= self._train("tuning", waiting, machine)
            pending = self.pending(runs)
        choices = self.choices(runs)
        chosen = _with_choices(runs, choices)
        if trials:
            machine = self.machine_for(list(filter(None, chosen.values())))
        errors |= self._train("sweep", {x.name for name in pending if (x := chosen[name])}, machine)

        rows = [self._outcome(chosen[x.name] or x, choices.get(x.folder), errors) for x in runs]
        tuning = [self._trial_outcome(trial, errors) for trial in trials]
        failed = sum(row["status"] == FAILED for row in rows)
        return {
            "runs": rows,
            "tuning": tuning,
            "failed": failed,
            "report": None,
            "platform": machine.platform,
        }

    def write_report(self) -> str | None:
        """Reports on the whole directory, if a report is wanted. Returns the page's path."""
        return report_on(self.workdir) if self.report else None

    def _train(self, title: str, wanted: set[str], machine: Machine) -> dict[str, str]:
        """Trains the machine's runs that have these names. Returns errors by work directory."""
        configs = (
            {str(self.workdir / x.name): x.config.to_dict() for x in group if x.name in wanted}
            for group in machine.groups
        )
        errors, total = dict[str, str](), sum(map(len, machine.groups))
        with (
            progress_bar(title, total, "runs", total - len(wanted)) as bar,
            contextlib.closing(
                train_all([Job(x) for x in configs if x], machine.parts)
            ) as outcomes,
        ):
            for job, failed in outcomes:
                if failed:
                    errors |= failed
                    bar.set_postfix(failed=len(errors), refresh=False)
                bar.update(len(job.configs))
        return errors

    def _merged(self) -> SweepRecord:
        """Returns the stored record with this command's part added."""
        record = SweepRecord.read(self.workdir)
        if self.provenance:
            record.runs |= {
                x.name: Declared(x.name, x.settings, changed_keys(x.config)) for x in self.runs
            }
            record.tuning |= self.tuning
            entry = self.provenance.entry
            record.commands += [entry] * (entry not in record.commands)
        return record

    def _require_same_code(self, runs: Sequence[PlannedRun]) -> None:
        """Refuses a piece whose code has changed, so that a sweep holds one version of each."""
        used = {name for run in runs for name in own_pieces(run.config).values()}
        for path in runs_below(self.workdir) if used else ():
            run = RunDirectory.open_or_failed(path)
            pieces = own_pieces(run.config)
            require_same_code(run, {k: x for k, x in run.identity.items() if pieces.get(k) in used})

    def _directory(self, run: PlannedRun) -> RunDirectory:
        return directory_of(run, self.workdir)

    def _stands(self, run: PlannedRun) -> bool:
        """Tells whether a run is finished, with a result that need not be computed again."""
        if not (stored := self._directory(run)).exists():
            return False
        try:
            return standing_result(Experiment.from_config(run.config, stored), stored) is not None
        except files.NewerFormatError:
            raise
        except InputError:  # Its worker then reports the cause, and the other runs go on.
            return False

    def _trial_status(self, trial: PlannedRun) -> str:
        status = read_trial(self._directory(trial)).status
        return status if status in (FINISHED, DIVERGED) else PENDING

    def _row(self, run: PlannedRun, choice: Choice | None = None) -> Row:
        row: Row = {
            "name": run.name,
            "settings": run.settings,
            "workdir": str(self.workdir / run.name),
        }
        if choice:
            row |= {"tuned": choice.chosen and choice.chosen.keys, "at_edge": choice.edges}
        return row

    def _outcome(self, run: PlannedRun, choice: Choice | None, errors: Mapping[str, str]) -> Row:
        row = self._row(run, choice)
        if choice and not choice.chosen:
            return row | {
                "status": FAILED,
                "error": ALL_DIVERGED if choice.is_settled else _NO_CHOICE,
            }
        if row["workdir"] in errors:
            return row | {"status": FAILED, "error": errors[row["workdir"]]}
        return row | {"status": FINISHED, **(self._directory(run).stored_result() or {})}

    def _trial_outcome(self, trial: PlannedRun, errors: Mapping[str, str]) -> Row:
        if self._trial_status(trial) == DIVERGED:
            return self._row(trial) | {"status": DIVERGED}
        return self._outcome(trial, None, errors)


def report_on(workdir: Path, published: bool = False) -> str:
    """Writes a sweep's report into its folder `report`, and returns the page's path."""
    from arith_jax.report.page import write_report  # matplotlib is slow to import.

    write = functools.partial(write_report, published=published)
    with in_subprocess() as worker:  # Attention maps need a backend.
        return str(worker.call(write, str(workdir), str(workdir / "report"))["html"])


def _with_choices(
    runs: Sequence[PlannedRun], choices: Mapping[str, Choice]
) -> dict[str, PlannedRun | None]:
    """Maps each declared name to the run to train: for a tuned one, that with the chosen keys.

    A tuned run whose setting has no choice maps to None.
    """

    def chosen(run: PlannedRun) -> PlannedRun | None:
        if run.folder not in choices:
            return run
        if not (winner := choices[run.folder].chosen):
            return None
        name = reported_name(run.folder, winner.keys, run.config.seed)
        return PlannedRun(
            name, {**run.settings, **winner.keys}, make_config(run.config, winner.keys)
        )

    return {run.name: chosen(run) for run in runs}
