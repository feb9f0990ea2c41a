"""`arith-jax export`."""

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report, define_run_flags


def _define_flags(values: flags.FlagValues) -> None:
    define_run_flags(values)
    flags.DEFINE_string(
        "out", None, "The folder to write, which must be new or empty.", flag_values=values
    )


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    result = arith_jax.export_run(values.workdir, values.out, step=values.step)
    lines = [f"Wrote step {result['step']:,} to {result['out']}."]
    if result["reasons"]:
        lines.append(
            f"It is no GPT-2, so transformers cannot load it: {', '.join(result['reasons'])}. The "
            "weights have the names of `Run.params`, which docs/models.md lists."
        )
    else:
        lines.append("AutoModelForCausalLM and AutoTokenizer load it.")
    if result["needs_environment"]:
        lines.append("Its format has an environment, whose replies your own loop must write.")
    return Report(result, "\n".join(lines))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir", "out"),
    examples=("arith-jax export --workdir=runs/quickstart --out=adder",),
)
