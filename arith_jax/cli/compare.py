"""`arith-jax compare`."""

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys, given_keys
from arith_jax.cli.sweep import summary
from arith_jax.config.schema import flatten
from arith_jax.errors import InputError


def _define_flags(values: flags.FlagValues) -> None:
    define_config(values, "Only --config.KEY=VALUE is taken, to describe your model.")
    flags.DEFINE_string("workdir", None, "Where your runs are stored.", flag_values=values)
    text = "Checks and lists the runs, and trains none."
    flags.DEFINE_bool("dry_run", False, text, flag_values=values)
    text = "Ends with a report in WORKDIR/report; --noreport skips it."
    flags.DEFINE_bool("report", True, text, flag_values=values)


def _define_keys(values: flags.FlagValues, words: list[str]) -> None:
    from arith_jax.sweep.compare import PRESET

    if any(word.partition("=")[0] == "--config" for word in words):
        raise InputError(f"`compare` always starts from {PRESET}, so leave out --config.")
    words.append(f"--config={PRESET}")
    define_config_keys(values, words)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    from arith_jax.sweep.compare import compare_with_published

    keys = {key: flatten(values.config)[key] for key in given_keys(values)}
    options = {"dry_run": values.dry_run, "report": values.report}
    return summary(compare_with_published(values.workdir, keys, **options), values.dry_run)


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    define_more_flags=_define_keys,
    required=("workdir",),
    backend="workers",
    examples=(
        "arith-jax compare --config.model.position=fading:Fading --workdir=runs/fading",
        "arith-jax compare --config.model.position=alibi --config.model.canon=AC "
        "--config.task=add --workdir=runs/canon",
    ),
)
