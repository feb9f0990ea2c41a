"""`arith-jax import-mingpt`."""

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report
from arith_jax.config.schema import dimensions


def _define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "Where the run is stored.", flag_values=values)
    flags.DEFINE_string("task", "add", "What the model was trained on.", flag_values=values)
    flags.DEFINE_integer("digits", 3, "Digits of its training operands.", 1, flag_values=values)
    text = "Its number of heads, if it is not nano, micro or mini."
    flags.DEFINE_integer("heads", None, text, 1, flag_values=values)


def _run(values: flags.FlagValues, files: list[str]) -> Report:
    run = arith_jax.import_mingpt(
        files[0], values.workdir, task=values.task, heads=values.heads, digits=values.digits
    )
    content = {"workdir": str(run.workdir), "task": values.task, **dimensions(run.config.model)}
    text = "Imported {layers} layers of {heads} heads and width {width} into {workdir}."
    return Report(content, text.format(**content))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    argument="FILE",
    examples=("arith-jax import-mingpt model_s2.pt --task=add --workdir=runs/model_s2",),
)
