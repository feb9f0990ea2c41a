"""`--config=PRESET|FILE`, and `--config.KEY=VALUE` through ml_collections."""

from absl import flags
from ml_collections import config_flags

from arith_jax.config.presets import load_config
from arith_jax.config.schema import OPTIONS, flatten, make_config, parse_value
from arith_jax.errors import InputError, unknown

_PREFIX = "--config."


def define_config(
    values: flags.FlagValues, text: str = "A preset's name, a .py file or a run's run.json."
) -> None:
    """Defines `--config` for the help text alone. `define_config_keys` replaces it."""
    flags.DEFINE_string("config", None, text, flag_values=values)


def define_config_keys(values: flags.FlagValues, words: list[str], needed: bool = True) -> None:
    """Takes `--config` out of `words`, and makes `values.config` the config that it names."""
    specification = None
    for index in reversed(range(len(words))):
        flag, equals, value = words[index].partition("=")
        if flag == "--config":
            value = value if equals else "".join(words[index + 1 : index + 2])
            specification = specification or value
            del words[index : index + (1 if equals else 2)]
    if needed and not specification:
        raise InputError(
            "Name a config with --config=PRESET or --config=FILE.py. See `arith-jax list`."
        )

    given = (
        word.removeprefix(_PREFIX).partition("=") for word in words if word.startswith(_PREFIX)
    )
    options = {key: parse_value(key, x or "true") for key, _, x in given if key.startswith(OPTIONS)}
    config = make_config(load_config(specification) if specification else {}, options)
    keys = flatten(config)
    for word in words:
        key = word.removeprefix(_PREFIX).partition("=")[0]
        if word.startswith(_PREFIX) and key not in keys:
            raise unknown("config key", key, keys)
    delattr(values, "config")
    flags.DEFINE_string("config_source", specification, "What --config named.", flag_values=values)
    config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=["", *words])


def given_keys(values: flags.FlagValues) -> list[str]:
    """Returns the config keys that the command line set."""
    present = (f"--{name}" for name in values if values[name].present)
    return [flag.removeprefix(_PREFIX) for flag in present if flag.startswith(_PREFIX)]
