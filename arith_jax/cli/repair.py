"""`arith-jax repair`."""

from absl import flags

import arith_jax
from arith_jax.cli.certify import verdict_lines
from arith_jax.cli.command import Command, Report, define_run_flags


def _define_flags(values: flags.FlagValues) -> None:
    define_run_flags(values)
    flags.DEFINE_string("out", None, "The directory of the new run.", flag_values=values)
    text = "After this long the verdict is `undecided`, and the command can resume. Default: none."
    flags.DEFINE_float("seconds", None, text, flag_values=values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    run = arith_jax.load_run(values.workdir, step=values.step)
    result = run.repair(values.out, seconds=values.seconds)
    last = f"The new run is in {result['out']}. Rounds of training: {result['rounds']:,}."
    return Report(result, "\n".join([*verdict_lines(result), last]))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir", "out"),
    examples=("arith-jax repair --workdir=runs/ten --out=runs/ten_repaired --seconds=600",),
)
