"""`arith-jax sweep`."""

from typing import Any

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys, given_keys
from arith_jax.config.model_source import source_of
from arith_jax.config.presets import load_sweep
from arith_jax.config.schema import flatten
from arith_jax.errors import InputError
from arith_jax.plots.percent import percent
from arith_jax.runtime.progress import say
from arith_jax.storage import locks, paths


def _define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_string("workdir", None, "Where the runs are stored.", flag_values=values)
    text = "KEY=VALUE,VALUE: an axis of the grid. It may be repeated."
    flags.DEFINE_multi_string("grid", [], text, flag_values=values)
    flags.DEFINE_string("seeds", None, "Seeds, between commas.", flag_values=values)
    flags.DEFINE_bool("dry_run", False, "Check and list the runs; train none.", flag_values=values)
    text = "The most runs that train in one program. Default: 1 on a CPU, and more elsewhere."
    flags.DEFINE_integer("group", None, text, 1, flag_values=values)
    text = "Processes that share each GPU, for runs that cannot be grouped."
    flags.DEFINE_integer("runs_per_gpu", 1, text, 1, 64, flag_values=values)
    text = "End with a report in WORKDIR/report; --noreport skips it."
    flags.DEFINE_bool("report", True, text, flag_values=values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    from arith_jax.runtime.backend import in_words, require_platform
    from arith_jax.sweep.plan import plan_groups, plan_runs, read_axes
    from arith_jax.sweep.runner import pending_runs, run_sweep
    from arith_jax.sweep.shares import shares
    from arith_jax.sweep.workers import in_subprocess
    from arith_jax.training.train import train_run

    workdir, preset = paths.path_of(values.workdir), load_sweep(values.config_source)
    axes = read_axes([*values.grid, *([] if values.seeds is None else [f"seed={values.seeds}"])])
    swept = {key for settings in preset for key in flatten(settings)}
    for key in given_keys(values):
        if key in axes:
            raise InputError(f"{key} is both set by --config.{key} and an axis of the grid.")
        if key in swept:
            axes[key] = [flatten(values.config)[key]]
    planned = plan_runs(values.config, preset, axes)

    unfinished = {run.name for run in pending_runs(planned, workdir)}
    if values.require_platform or not values.dry_run:
        with in_subprocess() as worker:  # This process must leave accelerators free.
            platform = worker.call(require_platform, values.require_platform)
            # Not of the pending runs alone: a resumed run must get as many devices as it had.
            groups = plan_groups(planned, values.group, platform)
            parts = worker.call(shares, len(groups), values.runs_per_gpu)
    if values.dry_run:
        runs = [
            {"name": name, "settings": settings, "workdir": str(workdir / name)}
            | {"status": "pending" if name in unfinished else "finished"}
            for name, settings, _ in planned
        ]
        for run, (_, _, config) in zip(runs, planned, strict=True):
            if not source_of(config).has_weights:
                run["requests"] = train_run(config, str(run["workdir"]), dry_run=True)["requests"]
        return Report({"runs": runs}, "\n".join(map(_line, runs)))

    with locks.writing(workdir):
        say(in_words(platform))
        groups = [[run for run in group if run.name in unfinished] for group in groups]
        runs = run_sweep(planned, list(filter(None, groups)), workdir, parts)
        failed = sum(run["status"] == "failed" for run in runs)
        content = {"runs": runs, "failed": failed, "report": None, "platform": platform}
        lines = [*map(_line, runs), "", f"{len(runs) - failed} of {len(runs)} runs finished."]
        if failed:
            lines[-1] += " Each run's log is beside it. The same command tries the others again."
        if values.report and failed < len(runs):
            content["report"] = _report([run["workdir"] for run in runs], str(workdir / "report"))
            lines.append(f"Report: {content['report']}")
    return Report(content, "\n".join(lines), failed=bool(failed))


def _report(folders: list[Any], out: str) -> str:
    """In another process, since attention maps need a backend."""
    from arith_jax.report.page import write_report
    from arith_jax.storage.rundir import RunDirectory
    from arith_jax.sweep.workers import in_subprocess

    begun = [folder for folder in folders if RunDirectory.is_run(paths.Path(folder))]
    with in_subprocess() as worker:
        return worker.call(write_report, begun, out)["html"]


def _line(run: dict[str, Any]) -> str:
    outcome = run["status"]
    if "requests" in run:
        outcome += f", about {run['requests']:,} requests"
    if "id_accuracy" in run:
        outcome = f"test {percent(run['id_accuracy'])}, OOD {percent(run['ood_accuracy'])}"
    return f"{run['name']}: {outcome}" + (f": {run['error']}" if "error" in run else "")


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    define_more_flags=define_config_keys,
    required=("config", "workdir"),
    backend="workers",
    examples=(
        "arith-jax sweep --config=compare_positions:size=standard --workdir=runs/compare",
        "arith-jax sweep --config=column_add --grid=model.position=rope,coupled --seeds=0,1 "
        "--workdir=runs/mine",
    ),
)
