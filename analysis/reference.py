"""The manual's tables of config keys and of flags, made from their declarations."""

import functools
import importlib
from collections.abc import Callable, Collection

from absl import flags

from analysis.common import markdown_table
from arith_jax.cli import machine
from arith_jax.cli.command import Command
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


def _command(module: str) -> Command:
    command: Command = importlib.import_module(f"arith_jax.cli.{module}").COMMAND
    return command


def _flags(define: Callable[[flags.FlagValues], None]) -> str:
    """Returns the table of the flags that a function defines."""
    define(values := flags.FlagValues())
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
    "machine_flags": lambda: _flags(functools.partial(machine.define_flags, _command("train"))),
    **{
        f"{module}_flags": functools.partial(_flags, _command(module).define_flags)
        for module, _ in COMMANDS.values()
        if module not in _WITHOUT_FLAGS
    },
}
