"""`arith-jax train`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys
from arith_jax.cli.lattice_text import describe_lattice, percent


def _define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_string("workdir", None, "Where the run is stored.", flag_values=values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    result = arith_jax.train_run(values.config, values.workdir)
    return Report(result, _describe(result, values.config.data))


def _describe(result: dict[str, Any], data: Any) -> str:
    resumed = f" (resumed from step {result['resumed_from']:,})" if result["resumed_from"] else ""
    lines = [
        f"Trained to step {result['step']:,}{resumed} on {result['platform']['backend']}; "
        f"loss {result['loss']:.4f}.",
        f"  D1, the training problems: {percent(result['train_accuracy'])} correct",
        f"  D2, new ones of up to {data.digits} digits: {percent(result['id_accuracy'])} correct",
        f"  D3, {data.ood_digits}-digit problems: {percent(result['ood_accuracy'])} correct",
    ]
    if "rule_agreement" in result:
        lines[-1] += f", {percent(result['rule_agreement'])} follow the rule"
    if "lattice" in result:
        lines += ["", describe_lattice(result["lattice"])]
    command = [_program(), "eval", "lattice", f"--workdir={result['workdir']}"]
    if data.ood_digits != 4:
        command += [f"--{name}=0:{10**data.ood_digits}" for name in "ab"]
    return "\n".join([*lines, "", "To score the full lattice:", f"  {shlex.join(command)}"])


def _program() -> str:
    """How this user can call us again: a virtual environment need not be on the PATH."""
    if Path(sys.argv[0]).name == "arith-jax" and not shutil.which("arith-jax"):
        return sys.argv[0]
    return "arith-jax"


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    define_more_flags=define_config_keys,
    required=("config", "workdir"),
    examples=(
        "arith-jax train --config=quickstart --workdir=runs/quickstart",
        "arith-jax train --config=equivalence_add --config.seed=1 --workdir=runs/seed1",
    ),
)
