"""`arith-jax import`."""

import functools

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys, given_keys
from arith_jax.config.schema import flatten

_KEYS = {"task": "task", "digits": "data.digits", "heads": "model.heads"}


def _define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_string("workdir", None, "The directory of the new run.", flag_values=values)
    flags.DEFINE_string(
        "task", None, "The task that the model was trained on. Default: add.", flag_values=values
    )
    flags.DEFINE_integer(
        "digits",
        None,
        "The length of the longest operands that the model was trained on.",
        1,
        flag_values=values,
    )
    text = "The model's number of heads, if its files do not say and it has no minGPT size."
    flags.DEFINE_integer("heads", None, text, 1, flag_values=values)
    text = "The model's tokens in the order of their ids: characters, or words between spaces."
    flags.DEFINE_string("vocabulary", None, text, flag_values=values)


def _run(values: flags.FlagValues, sources: list[str]) -> Report:
    from arith_jax.exchange.importing import describe_import, import_weights

    keys = flatten(values.config)
    given = {key: keys[key] for key in given_keys(values)}
    given |= {key: values[flag].value for flag, key in _KEYS.items() if values[flag].present}
    base = values.config if values.config_source else None
    report = import_weights(sources[0], values.workdir, base, given, values.vocabulary)
    return Report(report, describe_import(report))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    define_more_flags=functools.partial(define_config_keys, needed=False),
    required=("workdir",),
    argument="SOURCE",
    examples=(
        "arith-jax import model_s2.pt --workdir=runs/model_s2",
        "arith-jax import bin_majority --config=length_tasks:task=majority --workdir=runs/majority",
    ),
)
