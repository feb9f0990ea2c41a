"""`arith-jax ask`."""

from typing import Any

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report, define_run_flags
from arith_jax.cli.trace_text import describe_trace


def _define_flags(values: flags.FlagValues) -> None:
    define_run_flags(values)
    flags.DEFINE_bool("trace", False, "Print each rollout step by step.", flag_values=values)


def _run(values: flags.FlagValues, problems: list[str]) -> Report:
    run = arith_jax.load_run(values.workdir, step=values.step)
    content: dict[str, Any] = {"problems": problems, "answers": run.ask(*problems)}
    lines = [
        f"{' '.join(problem.split()).rstrip('= ')} = {answer}"
        for problem, answer in zip(problems, content["answers"], strict=True)
    ]
    failed = any(answer.startswith("(request failed") for answer in content["answers"])
    if failed or not values.trace:
        return Report(content, "\n".join(lines), failed)
    content["traces"] = list(map(run.trace, problems))
    pairs = zip(map(describe_trace, content["traces"]), lines, strict=True)
    return Report(content, "\n\n".join(map("\n".join, pairs)))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    argument="PROBLEM",
    repeated=True,
    backend="hosts",
    examples=(
        "arith-jax ask --workdir=runs/quickstart 349+705 1349+2705",
        "arith-jax ask --workdir=runs/tutor --trace 95+7",
    ),
)
