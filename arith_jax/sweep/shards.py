"""Divides a sweep into shards, which machines that share its directory train side by side."""

import contextlib
import re
from typing import Any

from arith_jax.comparison.settings import grouped
from arith_jax.errors import InputError, quoted
from arith_jax.storage import files, locks
from arith_jax.storage.paths import Path
from arith_jax.sweep.plan import MAX_RUNS, PlannedRun, alike_runs
from arith_jax.sweep.runner import Sweep
from arith_jax.sweep.shares import keep_to_this_host

FOLDER = "shards"


def read_shard(text: str) -> tuple[int, int]:
    """Returns the index and the count in `I/N`."""
    match = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", str(text))
    if not (match and int(match[1]) < int(match[2]) <= MAX_RUNS):
        raise InputError(
            f"Write a shard as I/N, with I from 0 to N - 1 and N up to {MAX_RUNS:,}, such as 0/4. "
            f"It is {quoted(str(text))}."
        )
    return int(match[1]), int(match[2])


def units_of(sweep: Sweep, size: int) -> list[list[PlannedRun]]:
    """Returns the sets of runs that stay in one shard: each tuned setting, and groups of `size`.

    A tuned setting's shard trains its tuning runs too, so no shard ever waits for another.
    """
    plain = [run for run in sweep.runs if run.folder not in sweep.tuning]
    tuned = [run for run in sweep.runs if run.folder in sweep.tuning]
    return grouped(tuned, lambda run: run.folder) + alike_runs(plain, lambda _: size)


def shards_of(sweep: Sweep, count: int) -> list[list[PlannedRun]]:
    """Deals the runs into shards, and keeps groups and tuned settings whole.

    The shards depend neither on the machine nor on what has finished, so all hosts agree on them.
    """
    size = sweep.group or max(len(sweep.runs) // count, 1)
    shards: list[list[PlannedRun]] = [[] for _ in range(count)]
    for group in sorted(units_of(sweep, size), key=len, reverse=True):
        min(shards, key=len).extend(group)
    order = {run.name: index for index, run in enumerate(sweep.runs)}
    return [sorted(shard, key=lambda run: order[run.name]) for shard in shards]


def train_shard(sweep: Sweep, index: int, count: int) -> dict[str, Any]:
    """Trains one shard. The one that ends last writes the whole sweep's report."""
    keep_to_this_host()
    runs = shards_of(sweep, count)[index]
    prepared, outcome = sweep.prepare(runs), outcome_file(sweep, index, count)
    sweep.record(locked=False)
    with locks.writing(outcome.parent):
        outcome.unlink(missing_ok=True)
        result = sweep.train(runs, *prepared)
        rows = zip(runs, result["runs"], strict=True)
        files.write_json(outcome, {"failed": [x.name for x, row in rows if "error" in row]})
    outcomes = (files.read_if_whole(outcome_file(sweep, x, count)) for x in range(count))
    failures = {name for stored in outcomes if stored for name in stored["failed"]}
    if sweep.report and sweep.pending(sweep.runs) <= failures:
        # Of two shards that end together, the one that holds the lock reports for both.
        with contextlib.suppress(locks.InUseError), locks.writing(sweep.workdir / FOLDER):
            result["report"] = sweep.write_report()
    return result


def outcome_file(sweep: Sweep, index: int, count: int) -> Path:
    """Returns where a shard that has ended lists its failed runs."""
    return sweep.workdir / FOLDER / f"{index}_of_{count}" / "outcome.json"
