"""`arith-jax sweep`."""

from typing import Any

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys, given_keys
from arith_jax.config.schema import comma_list, flatten
from arith_jax.plots.percent import percent

_PASSED_ON = "dry_run report group runs_per_gpu require_platform shard slurm shards throttle"
"""The flags that `run_sweep` takes under the same names."""


def _define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_string("workdir", None, "Where the runs are stored.", flag_values=values)
    text = "KEY=VALUE,VALUE: an axis of the grid. It may be repeated."
    flags.DEFINE_multi_string("grid", [], text, flag_values=values)
    flags.DEFINE_string(
        "seeds", None, "The seeds that each setting trains on, between commas.", flag_values=values
    )
    text = "KEY=VALUE,VALUE: candidates, among which each setting is tuned. It may be repeated."
    flags.DEFINE_multi_string("tune", [], text, flag_values=values)
    text = "The seeds on which each candidate trains, between commas. Default: 1000,1001."
    flags.DEFINE_string("tune_seeds", None, text, flag_values=values)
    flags.DEFINE_bool(
        "dry_run", False, "Checks and lists the runs, and trains none.", flag_values=values
    )
    text = "The most runs that train in one program. Default: 1 on a CPU, and more elsewhere."
    flags.DEFINE_integer("group", None, text, 1, flag_values=values)
    text = "How many processes share each GPU, for runs that cannot be grouped."
    flags.DEFINE_integer("runs_per_gpu", 1, text, 1, 64, flag_values=values)
    text = "End with a report in WORKDIR/report; --noreport skips it."
    flags.DEFINE_bool("report", True, text, flag_values=values)
    text = "I/N: trains the I-th of N shards alone, counted from 0."
    flags.DEFINE_string("shard", None, text, flag_values=values)
    text = "Submits the shards that are missing as a Slurm job array."
    flags.DEFINE_bool("slurm", False, text, flag_values=values)
    text = (
        "How many shards --slurm makes. Default: one for each tuned setting or group of like runs."
    )
    flags.DEFINE_integer("shards", None, text, 1, flag_values=values)
    text = "The most shards that Slurm may run at once."
    flags.DEFINE_integer("throttle", None, text, 1, flag_values=values)
    text = "Options for sbatch, as in --sbatch='--gpus=1 --time=30'. It may be repeated."
    flags.DEFINE_multi_string("sbatch", [], text, flag_values=values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    from arith_jax.sweep.launch import run_sweep
    from arith_jax.sweep.plan import read_axes

    grid = read_axes(
        "--grid", [*values.grid, *([] if values.seeds is None else [f"seed={values.seeds}"])]
    )
    overrides = {key: flatten(values.config)[key] for key in given_keys(values)}
    options = {name: getattr(values, name) for name in _PASSED_ON.split()}
    options["sbatch"] = " ".join(values.sbatch)
    options["tune"] = read_axes("--tune", values.tune)
    if values.tune_seeds is not None:
        options["tune_seeds"] = comma_list("--tune_seeds", values.tune_seeds, int)
    result = run_sweep(values.config_source, values.workdir, grid, None, overrides, **options)
    return summary(result, values.dry_run)


def summary(result: dict[str, Any], dry_run: bool) -> Report:
    """Puts a sweep's result into words, with a line for each run and each choice."""
    runs, failed = result["runs"], result.get("failed", 0)
    lines = [*map(_line, result["tuning"]), *_choices(runs), *map(_line, runs)]
    if "submitted" in result:
        lines += ["", _submission(result, dry_run)]
    elif not dry_run:
        lines += ["", f"{len(runs) - failed} of {len(runs)} runs finished."]
    if failed:
        lines[-1] += " Each run's log is beside it. The same command tries the others again."
    if result.get("report"):
        lines.append(f"Report: {result['report']}")
    return Report(result, "\n".join(lines), failed=bool(failed))


def _submission(result: dict[str, Any], dry_run: bool) -> str:
    job = f", as job {result['job']}" * bool(result["job"])
    return (
        f"Of {result['shards']} shards, {len(result['queued'])} were in the queue already, and "
        f"{len(result['submitted'])} {'would be' if dry_run else 'are now'} submitted{job}."
    )


def _choices(runs: list[dict[str, Any]]) -> list[str]:
    """Returns a line for each setting whose candidate has been chosen, between blank lines."""
    lines = {}
    for run in (x for x in runs if x.get("tuned") is not None):
        keys = ", ".join(f"{key}={x}" for key, x in run["tuned"].items()) or "the config's own keys"
        edges = " and ".join(f"the {side} {key}" for key, side in run["at_edge"].items())
        setting = run["name"].partition("/")[0]
        lines[setting] = f"{setting} chose {keys}." + f" That is {edges} tried." * bool(edges)
    return ["", *lines.values(), ""] if lines else []


def _line(run: dict[str, Any]) -> str:
    outcome = run["status"]
    if "requests" in run:
        outcome += f", about {run['requests']:,} requests"
    if "validation" in run:
        outcome = f"validation {percent(run['validation']['accuracy'])}"
    elif "id_accuracy" in run:
        outcome = f"test {percent(run['id_accuracy'])}, OOD {percent(run['ood_accuracy'])}"
    return f"{run['name']}: {outcome}" + (f": {run['error']}" if "error" in run else "")


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    define_more_flags=define_config_keys,
    required=("config", "workdir"),
    backend="workers",
    listed={"On a cluster": ("shard", "slurm", "shards", "throttle", "sbatch")},
    examples=(
        "arith-jax sweep --config=compare_positions:size=standard --workdir=runs/compare",
        "arith-jax sweep --config=column_add --grid=model.position=rope,coupled --seeds=0,1,2 "
        "--tune=optimizer.learning_rate=1e-3,3e-3,1e-2 --workdir=runs/tuned",
    ),
)
