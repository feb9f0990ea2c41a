"""What `--help` and `--helpfull` print."""

from collections.abc import Mapping

from absl import flags

from arith_jax.cli import library_flags, machine
from arith_jax.cli.command import Command
from arith_jax.config.keys import KEYS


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
        # absl adds a second line to the help of a flag that may be repeated.
        (
            f"--{flag}",
            values[flag].help.split(";\n")[0] + (f" Default: {default}." if default else ""),
        )
        for flag in values
        if not any(flag in names for names in listed.values())
        for default in [values[flag].default]
    ]
    if "config" in values:
        rows.insert(1, ("--config.KEY", "Sets one config key, such as seed or model.position."))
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


def full_help(command: Command, values: flags.FlagValues) -> str:
    lines = []
    for title, names in command.listed.items():
        lines += ["", f"{title}:", *(f"  --{x}: {values[x].help.splitlines()[0]}" for x in names)]
    if "config" in values:
        lines += ["", "Config keys, with their defaults. docs/configuration.md explains them."]
        for name, key in KEYS.items():
            choices = f"  ({', '.join(key.choices)})" if key.choices else ""
            lines.append(f"  --config.{name}={key.default}{choices}")
    lines += ["", "Where it runs, absl's logging, and JAX:"]
    for name in [*machine.NAMES, *library_flags.define_flags(values, [], every=True)]:
        if name in values:
            lines.append(f"  --{name}: {' '.join(values[name].help.split())}")
    return "\n".join(["", *lines])
