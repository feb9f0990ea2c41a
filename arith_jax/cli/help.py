"""What `--help` and `--helpfull` print."""

import re
import textwrap
from collections.abc import Mapping, Sequence

from absl import flags

from arith_jax.cli import library_flags, machine
from arith_jax.cli.command import Command
from arith_jax.config.key import Topic
from arith_jax.config.keys import KEYS

_COLUMNS = 90
_ONE_KEY = (
    "Sets one config key, as in --config.model.position=rope. Given with --help, it explains that "
    "key, or with --config.model the whole group. --helpfull explains every key."
)


def overview(summaries: Mapping[str, tuple[str, str]]) -> str:
    commands = [f"  {name:<15}{summary}" for name, (_, summary) in summaries.items()]
    return "\n".join(
        [
            "usage: arith-jax COMMAND [flags]\n",
            *commands,
            "\n`arith-jax COMMAND --help` gives a command's flags, and --helpfull all of them.",
            "\nExample:\n  arith-jax train --config=quickstart --workdir=runs/quickstart",
        ]
    )


def command_help(name: str, summary: str, command: Command, values: flags.FlagValues) -> str:
    argument = command.argument + "..." * command.repeated
    usage = [name, *(f"--{flag}=..." for flag in command.required), "[flags]"]
    usage.append(f"[{argument}]" if command.optional else argument)
    listed = {**command.listed, "Where it runs": machine.NAMES}
    rows = [
        (
            f"--{flag}",
            own_help(values[flag]) + (f" Default: {default}." if default else ""),
        )
        for flag in values
        if not any(flag in names for names in listed.values())
        for default in [values[flag].default]
    ]
    if "config" in values:
        rows.insert(1, ("--config.KEY", _ONE_KEY))
    return "\n".join(
        [
            f"usage: arith-jax {' '.join(usage).strip()}",
            f"\n{summary}\n",
            *(f"  {flag:<20}{text}" for flag, text in rows),
            *(
                f"  {title}: " + " ".join(f"--{x}" for x in names if x in values)
                for title, names in listed.items()
            ),
            "\nExample:",
            *(f"  {example}" for example in command.examples),
        ]
    )


def own_help(flag: flags.Flag) -> str:
    """Returns a flag's help, without the line that absl adds if the flag may be repeated."""
    return str(flag.help).split(";\n")[0]


def keys_help(words: Sequence[str]) -> str:
    """Explains each config key that a command line names. A group's name stands for its keys."""
    given = (x.removeprefix("--config.").partition("=")[0] for x in words if "--config." in x)
    groups = tuple(f"{name.rstrip('.')}." for name in given)
    return "\n".join(_explained(name) for name in KEYS if f"{name}.".startswith(groups))


def _explained(name: str) -> str:
    """Returns a key's flag with its default and choices, and beneath that its meaning."""
    key = KEYS[name]
    choices = f"  ({', '.join(filter(None, key.choices))})" if key.choices else ""
    meaning = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", key.meaning)  # Links become their text.
    indented = textwrap.indent(textwrap.fill(meaning, _COLUMNS), " " * 6)
    return f"  --config.{name}={key.default}{choices}\n" + indented


def full_help(command: Command, values: flags.FlagValues) -> str:
    lines = []
    for title, names in command.listed.items():
        lines += ["", f"{title}:", *(f"  --{x}: {values[x].help.splitlines()[0]}" for x in names)]
    if "config" in values:
        for topic in Topic:
            names = tuple(name for name, key in KEYS.items() if key.topic is topic)
            lines += ["", f"Config keys: {topic.value}", *map(_explained, names)]
    lines += ["", "Where it runs, absl's logging, and JAX:"]
    for name in [*machine.NAMES, *library_flags.define_flags(values, [], every=True)]:
        if name in values:
            lines.append(f"  --{name}: {' '.join(values[name].help.split())}")
    return "\n".join(["", *lines])
