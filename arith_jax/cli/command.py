"""What a command is made of."""

import dataclasses
import pathlib
import shutil
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from absl import flags

from arith_jax.types import PRECISIONS


class Report(NamedTuple):
    """Holds what a command prints."""

    content: dict[str, Any]
    """Printed with `--json`."""
    text: str
    failed: bool = False
    """Whether part of the work failed, which the exit status must show."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Command:
    """One sub-command: its flags, its argument and the function that runs it."""

    run: Callable[[flags.FlagValues, list[str]], Report]
    examples: tuple[str, ...]
    define_flags: Callable[[flags.FlagValues], None] = lambda values: None
    define_more_flags: Callable[[flags.FlagValues, list[str]], None] = lambda values, words: None
    """For flags whose existence depends on other words of the command line."""
    required: tuple[str, ...] = ()
    argument: str = ""
    """The name of the positional argument, if there is one."""
    repeated: bool = False
    optional: bool = False
    backend: Literal["none", "workers", "one host", "hosts"] = "one host"
    """Where it computes."""
    listed: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    """Flags that `--help` only names, under a title. `--helpfull` explains them."""


def define_run_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", None, "The run's directory.", flag_values=values)
    flags.DEFINE_integer(
        "step", None, "The step of the checkpoint to use. Default: the newest.", flag_values=values
    )


def define_scoring_flags(values: flags.FlagValues) -> None:
    define_run_flags(values)
    text = "The precision of matrix products. An accelerator is faster at a lower one."
    flags.DEFINE_enum("precision", "highest", PRECISIONS, text, flag_values=values)


def program() -> str:
    """Returns the name by which this user can call us again, since it need not be on the PATH."""
    if pathlib.Path(sys.argv[0]).name == "arith-jax" and not shutil.which("arith-jax"):
        return sys.argv[0]
    return "arith-jax"
