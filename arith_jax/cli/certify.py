"""`arith-jax certify`."""

import decimal
from typing import Any

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report, define_run_flags


def _define_flags(values: flags.FlagValues) -> None:
    define_run_flags(values)
    text = "After this long the verdict is `undecided`, and the command can resume. Default: none."
    flags.DEFINE_float("seconds", None, text, flag_values=values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    result = arith_jax.load_run(values.workdir, step=values.step).certify(seconds=values.seconds)
    return Report(result, "\n".join([*verdict_lines(result), f"Stored in {result['file']}"]))


def verdict_lines(result: dict[str, Any]) -> list[str]:
    """Puts a proof's result into words."""
    model = f"the model at step {result['step']:,}"
    verdict, exact = result["verdict"], result["in_exact_arithmetic"]
    scope = "at every length"
    if pairs := result["pairs"]:
        scope = f"on all {pairs:,} pairs of up to {result['longest_as_run']} digits"
    if verdict == "refuted":
        lines = [
            f"Refuted: {model} gets {result['counterexample']} wrong.",
            f"  It answers {result['answer']}, and the truth is {result['true_answer']}.",
        ]
    elif verdict == "proved":
        lines = [
            f"Proved: {model} is right {scope}.",
            f"  In all {result['views']:,} views, the right token leads by at least "
            f"{_rounded_down(result['least_margin'])} logits, after float32's worst rounding.",
        ]
        if not pairs:
            lines.append(f"  The program itself takes up to {result['longest_as_run']:,} symbols.")
    else:
        lines = [f"Undecided, for {model}. {result['reason']}"]
        if result["views"] and exact != "proved":
            lines.append(f"  {result['views_settled']:,} of {result['views']:,} views are settled.")
        if view := result.get("doubtful_view"):
            *seen, right = (" ".join(slot) for slot in view)
            lines.append(f"  Such a view is `{' | '.join(seen)}`, after which `{right}` is right.")
    if exact != verdict:
        found = f"proved: the weights are right {scope}" if exact == "proved" else exact
        lines.append(f"In exact arithmetic, without rounding, the verdict is {found}.")
    return lines


def _rounded_down(bound: float) -> str:
    """Writes a lower bound with three digits, so that it stays one."""
    return str(decimal.Context(3, decimal.ROUND_DOWN).create_decimal(bound))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    examples=("arith-jax certify --workdir=runs/column_add",),
)
