"""The manual's tables of config keys and of flags, made from their declarations."""

import functools
import importlib
from collections.abc import Callable, Collection

from absl import flags

from analysis.common import markdown_table
from arith_jax.cli import machine
from arith_jax.cli.help import own_help
from arith_jax.cli.main import COMMANDS
from arith_jax.config.key import Topic
from arith_jax.config.keys import KEYS

_OF_MANY = "config", "workdir", "step"
"""docs/commands.md explains these flags once, for all the commands that take them."""


def keys() -> str:
    """Returns a section for each topic, with a row for each of its keys."""
    sections = []
    for topic in Topic:
        rows = (
            [f"`{name}`", "`{}`".format('""' if key.default == "" else key.default), key.meaning]
            for name, key in KEYS.items()
            if key.topic is topic
        )
        sections.append(
            f"### {topic.value}\n\n" + markdown_table(["Key", "Default", "Meaning"], rows)
        )
    return "\n" + "\n".join(sections) + "\n"


def _flags(module: str, define: str = "own") -> str:
    """Returns the table of a command's own flags, or of those that say where it runs."""
    command, values = importlib.import_module(f"arith_jax.cli.{module}").COMMAND, flags.FlagValues()
    if define == "own":
        command.define_flags(values)
    else:
        machine.define_flags(command, values)
    return markdown_table(
        ["Flag", "Meaning"], (_row(values[x]) for x in values if x not in _OF_MANY)
    )


def _row(flag: flags.Flag) -> list[str]:
    text = own_help(flag)
    choices: Collection[str] = getattr(flag.parser, "enum_values", ())
    if choices:  # absl puts them before the text, in angle brackets.
        text = f"{text.partition('>: ')[2]} It takes {', '.join(f'`{x}`' for x in choices)}."
    return [f"`--{flag.name}`", text + f" Default: `{flag.default}`." * bool(flag.default)]


_WITHOUT_FLAGS = "show", "check", "listing"
TABLES: dict[str, Callable[[], str]] = {
    "keys": keys,
    "machine_flags": functools.partial(_flags, "train", "machine"),
    **{
        f"{module}_flags": functools.partial(_flags, module)
        for module, _ in COMMANDS.values()
        if module not in _WITHOUT_FLAGS
    },
}
