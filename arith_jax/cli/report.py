"""`arith-jax report`."""

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.comparison import FIT
from arith_jax.errors import InputError, quoted
from arith_jax.report import ATTENDED

_PASSED_ON = "curve panel threshold caption label attention figures published"
"""The flags that `write_report` takes under the same names."""


def _define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "out",
        None,
        "The report's directory. It must be new, empty or an earlier report.",
        flag_values=values,
    )
    text = "Config keys, between commas, whose values make a {} in the figure by length."
    for name in ("curve", "panel"):
        flags.DEFINE_list(name, [], text.format(name), flag_values=values)
    text = "The accuracy at which a run counts as having learned a length."
    flags.DEFINE_float("threshold", FIT, text, flag_values=values)
    text = "OLD=NEW: shows a setting, or a word of its name, as NEW. It may be repeated."
    flags.DEFINE_multi_string("name", [], text, flag_values=values)
    text = "The first sentence of the caption in table.tex, the table across tasks."
    flags.DEFINE_string("caption", None, text, flag_values=values)
    text = "How many of the report's first settings get a figure of their attention."
    flags.DEFINE_integer("attention", ATTENDED, text, 0, flag_values=values)
    text = "Draws the figures; --nofigures writes only the tables, the data and the page."
    flags.DEFINE_bool("figures", True, text, flag_values=values)
    text = "Adds the published rows of the comparison of schemes, for runs that `compare` made."
    flags.DEFINE_bool("published", False, text, flag_values=values)
    flags.DEFINE_string(
        "label", "tab:lengths", "The LaTeX label of the table across tasks.", flag_values=values
    )


def _names(texts: list[str]) -> dict[str, str]:
    """Reads each OLD=NEW. The old name may hold `=` itself, as `dropout=0.1` does."""
    for text in texts:
        if not all(text.rpartition("=")):
            raise InputError(f"Write --name as OLD=NEW, such as rope=RoPE, not {quoted(text)}.")
    return {old: new for old, _, new in (text.rpartition("=") for text in texts)}


def _run(values: flags.FlagValues, directories: list[str]) -> Report:
    from arith_jax.report.page import write_report

    options = {name: getattr(values, name) for name in _PASSED_ON.split()}
    content = write_report(directories, values.out, names=_names(values.name), **options)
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
