"""`arith-jax report`."""

from absl import flags

from arith_jax.cli.command import Command, Report


def _define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The directory to write.", flag_values=values)
    text = "Config keys, between commas, whose values make a {} in the figure by length."
    for name in ("curve", "panel"):
        flags.DEFINE_list(name, [], text.format(name), flag_values=values)


def _run(values: flags.FlagValues, directories: list[str]) -> Report:
    from arith_jax.report.page import write_report

    content = write_report(directories, values.out, values.curve, values.panel)
    return Report(content, "Runs: {runs}. Settings: {settings}. Report: {html}".format(**content))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("out",),
    argument="DIR",
    repeated=True,
    examples=(
        "arith-jax report runs/compare runs/column --out=reports/positions",
        "arith-jax report runs/compare --curve=markers --panel=position --out=reports/markers",
    ),
)
