"""`arith-jax ask`."""

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report, define_run_flags


def _run(values: flags.FlagValues, problems: list[str]) -> Report:
    answers = arith_jax.load_run(values.workdir, step=values.step).ask(*problems)
    lines = (
        f"{' '.join(problem.split()).rstrip('= ')} = {answer}"
        for problem, answer in zip(problems, answers, strict=True)
    )
    return Report({"problems": problems, "answers": answers}, "\n".join(lines))


COMMAND = Command(
    run=_run,
    define_flags=define_run_flags,
    required=("workdir",),
    argument="PROBLEM",
    repeated=True,
    examples=("arith-jax ask --workdir=runs/quickstart 349+705 1349+2705",),
)
