"""Reads the runs below some directories as rows. It writes nothing, and builds no model."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from arith_jax.comparison.choice import Choice, best_first, read_candidates
from arith_jax.comparison.rows import THIN, Checkpoint, RunRow, Score, standing
from arith_jax.config.keys import HELD_OUT, TUNING, UNTUNED
from arith_jax.config.own_code import own_pieces
from arith_jax.config.schema import changed_keys, make_config, short_key
from arith_jax.errors import InputError
from arith_jax.storage import files, legacy, paths
from arith_jax.storage.paths import Path
from arith_jax.storage.rundir import (
    FAILED,
    FAILURE,
    FINISHED,
    IMPORTED,
    PENDING,
    RunDirectory,
)
from arith_jax.storage.scores import TEST, Exposure
from arith_jax.storage.sweep_record import RECORD, SweepRecord, folder_name
from arith_jax.types import PathLike

ALL_DIVERGED = "Every candidate of this setting diverged, so none could be chosen."


class Found(NamedTuple):
    """Holds the runs below some directories, by their part in a comparison."""

    runs: list[RunRow]
    """The reported runs, those that a sweep has declared and not yet begun included."""
    tuning: list[RunRow]
    """The tuning runs, which were scored on validation problems alone."""
    superseded: list[RunRow]
    """Reported runs of a candidate that won at first, and lost once more were declared."""


def read_runs(directories: Sequence[PathLike]) -> Found:
    """Returns the runs at or below these directories, each once."""
    if not directories:
        raise InputError("Name a directory that holds runs.")
    runs: dict[Path, Path] = {}
    sweeps: dict[Path, Path] = {}
    for directory in map(paths.path_of, directories):
        below = list(_walk(directory, set()))
        if not below:
            cause = "it holds none" if directory.is_dir() else "there is no such directory"
            raise InputError(f"No run in {directory}: {cause}. `train` and `sweep` make them.")
        for path, real, is_sweep in below:
            (sweeps if is_sweep else runs).setdefault(real, path)
    opened = {real: RunDirectory.open_or_failed(path) for real, path in runs.items()}
    aliases: dict[str, str] = {}
    for run in sorted(opened.values(), key=lambda x: "earlier_hashes" not in x.record):
        if own_pieces(run.config) and run.record:
            aliases = legacy.hash_aliases(run.record, run.present_code) | aliases
    rows = {real: read_run(run, aliases) for real, run in opened.items()}
    return _with_declared(rows, sweeps)


def runs_below(directory: Path) -> list[Path]:
    """Returns the directory of each run at or below this one."""
    return [path for path, _, is_sweep in _walk(directory, set()) if not is_sweep]


def _walk(directory: Path, visited: set[Path]) -> Iterator[tuple[Path, Path, bool]]:
    """Yields each run and sweep below a directory, its real path, and whether it is a sweep.

    It follows links, but none twice.
    """
    if not directory.is_dir() or (real := paths.absolute(directory)) in visited:
        return
    visited.add(real)
    if RunDirectory.is_run(directory) or (directory / FAILURE).is_file():
        yield directory, real, False
        return
    if (directory / RECORD).is_file():
        yield directory, real, True
    for child in paths.children(directory):
        yield from _walk(child, visited)


def read_run(run: RunDirectory, aliases: Mapping[str, str] | None = None) -> RunRow:
    """Returns one run's row. `aliases` maps hashes of code by earlier methods to today's."""
    (status, outcome), record, metrics = run.outcome(), run.record, run.read_metrics()
    result = outcome if status == FINISHED else {}
    last_step = result.get("step", 0 if status == IMPORTED else run.config.steps)
    # A run that declares its test takes no thin sample in its place, unless that test is thin.
    least = min(THIN, run.config.test.examples) if run.config.test.lengths else 0

    stored: dict[int, list[tuple[dict[str, Any], list[Score]]]] = collections.defaultdict(list)
    for file in run.read_scores():
        stored[file["step"]].append((file, _scores(file)))
        del file["cells"]  # Their examples may be long.
    checkpoints, used = {}, []
    for step in {*stored, last_step}:
        measured = result if step == last_step else run.read_result(step)
        measured = measured or _measured(run, metrics, step)
        own = sorted(
            (x for x in stored[step] if _same_weights(x[0], measured)),
            key=lambda x: x[0]["created"],
        )
        scores = standing((score for _, scores in own for score in scores), least)
        cells, grid = ([x for x in scores if (x.b_length is None) == y] for y in (True, False))
        if scores or (step == last_step and status in (FINISHED, IMPORTED)):
            exposure = _exposure(run, [file for file, _ in own] or [measured])
            checkpoints[step] = Checkpoint(step, exposure, measured, cells, grid)
            used += [file for file, _ in own if file["role"] == TEST]
    return RunRow(
        keys=changed_keys(run.config),
        status=status,
        last_step=last_step,
        checkpoints=checkpoints,
        sources=_sources(run, aliases or {}),
        workdir=str(run.path),
        error=outcome["error"] if status == FAILED else None,
        parameters=run.earlier_files.parameters(result, record),
        metrics=metrics,
        rounds=[row for row in metrics if "round" in row],
        bigram_table=next((x["bigram_table"] for x in used if x["bigram_table"]), None),
        lengths_seconds=sum(file["seconds"] for file in used),
        scores_apart=sum(file["role"] != TEST for own in stored.values() for file, _ in own),
    )


def _scores(file: Mapping[str, Any]) -> list[Score]:
    """Returns the cells of a stored result of `eval lengths`, from the shortest."""
    scores, shown = [], set[str]()
    for cell in sorted(file["cells"], key=lambda x: x["length"]):
        examples = [x for x in cell["error_examples"] if x["kind"] not in shown]
        shown.update(cell["errors"])
        scores.append(Score.of(cell, file["role"], file["examples"], examples or ()))
    return scores


def _measured(run: RunDirectory, metrics: Sequence[dict[str, Any]], step: int) -> dict[str, Any]:
    """Returns the scores on the splits of a checkpoint that has no result."""
    if run.trained_here:
        return next((row for row in metrics if row["step"] == step), {"step": step})
    probe = files.read_if_whole(run.path / "import.json") or {}
    share = probe["correct"] / probe["probed"] if probe.get("probed") else None
    return {"step": step, "id_accuracy": share}


def _same_weights(file: Mapping[str, Any], measured: Mapping[str, Any]) -> bool:
    """Tells whether a score has the result's weights. A lost checkpoint may be trained anew."""
    digests = {x.get("identity", {}).get("weights") for x in (file, measured)}
    return len(digests - {None}) < 2


def _exposure(run: RunDirectory, stored: Sequence[Mapping[str, Any]]) -> Exposure:
    if "training_length" in stored[0]:
        return Exposure.of(stored[0])
    return Exposure(run.config.data.digits, run.config.data.digits, trained_elsewhere=True)


def _sources(run: RunDirectory, aliases: Mapping[str, str]) -> dict[str, str]:
    """Returns labels for what the config names but does not fix."""
    hashes = run.earlier_files.identity(run.record)
    hashes |= {"weights": run.origin["sha256"]} if "sha256" in run.origin else {}
    if earlier := run.config.init_from and files.read_if_whole(run.earlier):
        hashes["init_from"] = earlier["sha256"]
    found = {f"hash_of_{short_key(key)}": aliases.get(x, x)[:8] for key, x in hashes.items()}
    if not run.trained_here:
        found["weights"] = paths.absolute(run.path).name
    if server := files.read_if_whole(run.server):
        found["server"] = server["server"]
    return found


def _with_declared(rows: dict[Path, RunRow], sweeps: Mapping[Path, Path]) -> Found:
    """Adds what the sweeps declared: the runs that have not begun, and each setting's tuning.

    Args:
        rows: The runs that were found, by their real paths.
        sweeps: The path as given of each sweep that was found, by its real path.
    """
    tuned: dict[Path, dict[Path, RunRow]] = collections.defaultdict(dict)
    for path, row in rows.items():
        if row["validation.mode"] != UNTUNED:
            tuned[path.parent.parent][path] = row
    above = (folder.parent.parent for folder in tuned)  # Each is SWEEP/SETTING/tuned.
    superseded, declared = [], []
    for workdir in dict.fromkeys([*sweeps, *above]):
        record, given = SweepRecord.read(workdir), sweeps.get(workdir, workdir)
        planned = collections.defaultdict(list)
        for run in record.runs.values():
            planned[run.folder].append(RunRow(run.config, PENDING, workdir=str(given / run.name)))
            if (
                workdir in sweeps
                and run.folder not in record.tuning
                and paths.absolute(workdir / run.name) not in rows
            ):
                declared.append(planned[run.folder][-1])
        for folder in (x for x in record.tuning if workdir in sweeps or workdir / x in tuned):
            own = {
                x: y for x, y in tuned[workdir / folder].items() if y["validation.mode"] == HELD_OUT
            }
            choice = _choice(
                given, folder, record, planned[folder][0], {x.parent.name for x in own}
            )
            chosen = choice.chosen.keys if choice.chosen else None
            for path, row in own.items():
                if chosen is not None and path.parent.name == folder_name(chosen):
                    rows[path] = dataclasses.replace(row, choice=choice)
                else:
                    superseded.append(rows.pop(path))
            begun = {rows[path].seed for path in own if path in rows}
            waiting = [x for x in planned[folder] if x.seed not in begun and workdir in sweeps]
            declared += [_waiting(row, choice) for row in waiting]
    tuning = [row for row in rows.values() if row["validation.mode"] == TUNING]
    reported = [row for row in rows.values() if row["validation.mode"] != TUNING]
    return Found(reported + declared, tuning, superseded)


def _choice(
    workdir: Path, folder: str, record: SweepRecord, run: RunRow, begun: set[str]
) -> Choice:
    """Returns a setting's choice: the best candidate, among any whose reported seeds have begun.

    `begun` has the names of those candidates' folders. So a table keeps its row while further
    candidates train, and no test score decides which row that is.
    """
    candidates = read_candidates(workdir, folder, record.tuning[folder], run.keys)
    ranked = best_first(candidates)
    standing_by = [x for x in [*ranked, *candidates] if folder_name(x.keys) in begun]
    if not standing_by and all(x.ended for x in candidates):
        standing_by = ranked
    return Choice(candidates, next(iter(standing_by), None), run["validation.lengths"])


def _waiting(row: RunRow, choice: Choice) -> RunRow:
    """Returns the row of a tuned setting's seed that has not begun, and perhaps never can."""
    if choice.chosen:
        keys = changed_keys(make_config(row.keys, choice.chosen.keys))
        return dataclasses.replace(row, keys=keys, choice=choice)
    if choice.is_settled:
        return dataclasses.replace(row, status=FAILED, error=ALL_DIVERGED, choice=choice)
    return dataclasses.replace(row, choice=choice)
