"""`arith-jax runs`."""

from collections.abc import Sequence
from typing import Any

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.config.schema import short_key
from arith_jax.errors import printable
from arith_jax.plots.percent import percent

_MAX_LENGTHS = 4
_SCORES = {"id_accuracy": "test", "ood_accuracy": "OOD", "validation_accuracy": "validation"}


def _define_flags(values: flags.FlagValues) -> None:
    text = "KEY=VALUE: lists only the runs with this value of a config key, or of `status`."
    flags.DEFINE_multi_string("where", [], f"{text} It may be repeated.", flag_values=values)


def _run(values: flags.FlagValues, directories: list[str]) -> Report:
    from arith_jax.report.listing import list_runs

    found = list_runs(directories, values.where)
    parts = [_table(found["runs"])] if found["runs"] else []
    parts += [f"Tuning runs:\n{_table(found['tuning'])}"] if found["tuning"] else []
    return Report(found, "\n\n".join(parts) or "No run meets these conditions.")


def _table(runs: Sequence[dict[str, Any]]) -> str:
    """Returns a line for each run, in aligned columns, and below them the errors."""
    lengths = sorted({int(x) for run in runs for x in run.get("lengths", {})})[-_MAX_LENGTHS:]
    keys, scores = list(runs[0]["settings"]), [key for key in _SCORES if key in runs[0]]
    short = list(map(short_key, keys))
    header = [
        "run",
        "status",
        *(x if short.count(x) == 1 else key for key, x in zip(keys, short, strict=True)),
    ]
    header += ["step", *(_SCORES[key] for key in scores), *(f"length {x}" for x in lengths)]
    rows = [header]
    for run in runs:
        shares = [run[key] for key in scores] + [run["lengths"].get(str(x)) for x in lengths]
        row = [run["workdir"], run["status"], *run["settings"].values(), run["step"]]
        row += ["" if x is None else percent(x) for x in shares]
        rows.append(["" if x is None else printable(str(x)) for x in row])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    notes = [f"{x['workdir']}: {x['error']}" for x in runs if x["error"]]
    notes += [
        f"{x['workdir']}: {n:,} problems are not scored."
        for x in runs
        if (n := x.get("unanswered"))
    ]
    return "\n".join([*lines, *[""] * bool(notes), *map(printable, notes)])


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    argument="DIR",
    repeated=True,
    backend="none",
    examples=(
        "arith-jax runs runs/compare",
        "arith-jax runs runs --where=model.position=rope --where=status=failed --json",
    ),
)
