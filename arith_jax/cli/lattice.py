"""`arith-jax eval lattice`."""

import re

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report, define_scoring_flags
from arith_jax.cli.lattice_text import describe_lattice
from arith_jax.cli.requests import counted, define_dry_run
from arith_jax.errors import InputError, quoted


def _define_flags(values: flags.FlagValues) -> None:
    define_scoring_flags(values)
    define_window_flags(values)
    flags.DEFINE_string(
        "save", None, "A .npy file in which to store the answer to every pair.", flag_values=values
    )
    text = "`trained` compares with the rule that the data implies, `found` with `eval rule`'s."
    flags.DEFINE_string("rule", "trained", text, flag_values=values)
    define_dry_run(values)


def define_window_flags(values: flags.FlagValues) -> None:
    for name in "ab":
        text = (
            f"The values of {name}, as LO:HI without HI. Default: 0:10000, if the format holds it."
        )
        flags.DEFINE_string(name, None, text, flag_values=values)
    flags.DEFINE_integer(
        "sample",
        None,
        "Scores this many random pairs of the window, and not all.",
        flag_values=values,
    )
    flags.DEFINE_integer(
        "seed", 0, "The seed that draws the sample. Default: 0.", flag_values=values
    )


def read_window(values: flags.FlagValues) -> tuple[range, range]:
    return _range("a", values.a), _range("b", values.b)


def _range(name: str, text: str | None) -> range:
    from arith_jax.evals.lattice.window import WHOLE

    if text is None:
        return WHOLE
    match = re.fullmatch(r"(-?[0-9]{1,30}):(-?[0-9]{1,30})", text.strip())
    if match is None:
        raise InputError(f"--{name} takes LO:HI, such as 0:10000, not {quoted(text)}.")
    return range(int(match[1]), int(match[2]))


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    a, b = read_window(values)
    run = arith_jax.load_run(values.workdir, step=values.step, precision=values.precision)
    if values.dry_run:
        return counted(run.count_lattice(a, b, sample=values.sample, seed=values.seed))
    result = run.score_lattice(
        a, b, save=values.save, sample=values.sample, seed=values.seed, rule=values.rule
    )
    content = result.to_dict()
    return Report(content, describe_lattice(content))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    backend="hosts",
    examples=(
        "arith-jax eval lattice --workdir=runs/quickstart",
        "arith-jax eval lattice --workdir=runs/quickstart --a=900:1100 --b=0:500 --save=window.npy",
    ),
)
