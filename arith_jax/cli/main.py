"""Picks a command, parses its flags, and prints its result or its error."""

import atexit
import gc
import importlib
import json
import os
import shlex
import sys
import time
from collections.abc import Sequence

from absl import flags, logging

from arith_jax import __version__
from arith_jax.cli import library_flags, machine
from arith_jax.cli.command import Command, Report, program
from arith_jax.cli.help import command_help, full_help, keys_help, overview
from arith_jax.errors import InputError, quoted, unknown
from arith_jax.runtime import hosts, interrupts

# Each command's module under `cli`, imported only when it runs, and its summary.
COMMANDS = {
    "train": ("train", "Train a model, or resume the same run."),
    "sweep": ("sweep", "Train a grid of settings and seeds, and report on them."),
    "compare": ("compare", "Train your position scheme, and add it to the published table."),
    "eval lattice": ("lattice", "Score every operand pair in a window, or a sample of them."),
    "eval lengths": ("lengths", "Score exact match by length and repetition."),
    "eval file": ("problem_file", "Score a file of problems."),
    "eval probs": ("probs", "Compare next-token probabilities of equivalent problems."),
    "eval repr": ("representations", "Plot hidden states across checkpoints or runs."),
    "eval rule": ("rule", "Find the rule that a model follows, from its answers alone."),
    "certify": ("certify", "Prove a model right on every problem, or find one that it fails."),
    "repair": ("repair", "Train a fixed-width adder on its hardest sums until it is proved."),
    "report": ("report", "Compare runs on one page, with tables and figures."),
    "runs": ("runs", "List runs with their status, the keys that differ and their scores."),
    "ask": ("ask", "Put problems to a model."),
    "show": ("show", "Print a problem as the model sees it."),
    "check": ("check", "Test that a config's pieces conform."),
    "compile": ("compile", "Compile a config for a GPU or TPU, and give its memory and costs."),
    "export": ("export", "Write a model as safetensors, with a config and a tokenizer."),
    "import": ("importing", "Turn a minGPT, nanoGPT, GPT-2, Llama or Qwen3 model into a run."),
    "list": ("listing", "List the tasks, formats, position schemes, mixers and presets."),
}
_SECONDS_FOR_OTHER_HOSTS = 2  # To print the same message, before they lose their coordinator.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_HELP_FLAGS = {"--help", "-h", "-help", "--helpfull", "--helpshort"}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    logging.set_verbosity(logging.ERROR)
    # Imports and tracing make millions of objects that live on, and each collection walks them.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Nor need the last collection, since the process ends.
    try:
        with interrupts.raising():
            report = _run(words)
        print(report.text)
    except (InputError, flags.Error, OSError) as error:
        return _failed(f"arith-jax: error: {error}", 1 if isinstance(error, OSError) else 2)
    except interrupts.Interrupted as stop:
        saved = "" if stop.saved_step is None else f" Step {stop.saved_step:,} is saved."
        again = shlex.join([program(), *words])
        return _failed(f"\nInterrupted.{saved} To resume:\n  {again}", 128 + stop.number)
    except Exception as error:
        from arith_jax.storage.paths import is_bucket_fault

        cause = " ".join(str(error).split())[:300]
        if is_bucket_fault(error):
            return _failed(
                f"arith-jax: error: The bucket failed: {cause} Run the command again.", 1
            )
        if isinstance(error, MemoryError) or cause.startswith("RESOURCE_EXHAUSTED"):
            return _failed(
                f"arith-jax: error: Memory ran out: {cause} Lower the batch or sizes.", 1
            )
        raise
    return 3 if report.failed else 0


def _failed(message: str, status: int) -> int:
    print(message, file=sys.stderr, flush=True)
    if hosts.joined():
        # JAX's own exit waits for the other hosts, which may be waiting for this one.
        time.sleep(_SECONDS_FOR_OTHER_HOSTS)
        os._exit(status)
    return status


def _run(words: list[str]) -> Report:
    if words == ["--version"]:
        return Report({}, f"arith-jax {__version__}")
    name, rest = _command_in(words)
    wants_help = bool(_HELP_FLAGS.intersection(words))
    if name in ("", "eval", "help"):
        if wants_help or name == "help" or not words:
            return Report({}, overview(COMMANDS))
        raise InputError(f"Name a command first: {', '.join(COMMANDS)}.")
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)

    module, summary = COMMANDS[name]
    command: Command = importlib.import_module(f"arith_jax.cli.{module}").COMMAND
    values = flags.FlagValues()
    command.define_flags(values)
    flags.DEFINE_bool("json", False, "Print one JSON object instead of text.", flag_values=values)
    machine.define_flags(command, values)
    if {"config", "workdir"} & set(values):
        text = "Print the config with every key resolved, and do nothing else."
        flags.DEFINE_bool("print_config", False, text, flag_values=values)
    if wants_help:
        text = keys_help(rest) or command_help(name, summary, command, values)
        return Report({}, text + full_help(command, values) if "--helpfull" in words else text)
    arguments = _parse(name, command, values, rest)
    if "print_config" in values and values.print_config:
        return _resolved_config(values)
    _require_arguments(name, command, values, arguments)
    logging.info("arith-jax %s: %s", __version__, name)
    report = machine.run_on_machine(command, values, arguments)
    return report._replace(text=json.dumps(report.content)) if values.json else report


def _command_in(words: list[str]) -> tuple[str, list[str]]:
    """Returns the command's name, and the other words.

    Flags may come before either word of the name.
    """
    parts: list[str] = []
    rest = list(words)
    for _ in range(2):
        names = {
            name.split()[len(parts)] for name in COMMANDS if name.split()[: len(parts)] == parts
        }
        bare = [index for index, word in enumerate(rest) if not word.startswith("-")]
        known = [index for index in bare if rest[index] in names]
        # A word after `--flag` is that flag's value, unless no other word names a command.
        sure = [i for i in bare if i == 0 or "=" in rest[i - 1] or not rest[i - 1].startswith("-")]
        chosen = [i for i in sure[:1] if i in known or i == 0] or known[-1:] or sure[:1]
        parts += [rest.pop(index) for index in chosen]
        if parts != ["eval"]:
            break
    return " ".join(parts), rest


def _resolved_config(values: flags.FlagValues) -> Report:
    from arith_jax.storage.rundir import RunDirectory

    given = values.config if "config" in values else None
    if given is None and not values.workdir:
        raise InputError("--print_config needs --workdir.")
    config = (RunDirectory.open(values.workdir).config if given is None else given).to_dict()
    return Report(config, json.dumps(config, indent=2))


def _parse(name: str, command: Command, values: flags.FlagValues, words: list[str]) -> list[str]:
    """Sets the flags, and gives the other arguments."""
    words = values.read_flags_from_files(words, force_gnu=True)
    command.define_more_flags(values, words)
    borrowed = library_flags.define_flags(values, words, every=False)
    try:
        arguments = values([name, *words])[1:]
    except flags.UnrecognizedFlagError as error:
        raise unknown(
            "flag",
            f"--{error.flagname}",
            (f"--{flag}" for flag in values if flag not in borrowed or "jax" in error.flagname),
        ) from error
    library_flags.apply(values, borrowed)
    return arguments


def _require_arguments(
    name: str, command: Command, values: flags.FlagValues, arguments: list[str]
) -> None:
    for flag in command.required:
        if not values[flag].value:
            raise InputError(f"`{name}` needs --{flag}. For example: {command.examples[0]}")
    if command.argument and not (arguments or command.optional):
        raise InputError(f"`{name}` needs a {command.argument}. For example: {command.examples[0]}")
    allowed = len(arguments) if command.repeated else int(bool(command.argument))
    if len(arguments) > allowed:
        raise InputError(
            f"Unexpected argument {quoted(arguments[allowed])}. For example: {command.examples[0]}"
        )
