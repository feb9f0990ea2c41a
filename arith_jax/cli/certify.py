"""`arith-jax certify`."""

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
    return Report(result, "\n".join([*_verdict(result), f"Stored in {result['file']}"]))


def _verdict(result: dict[str, Any]) -> list[str]:
    model = f"the model at step {result['step']:,}"
    if result["verdict"] == "refuted":
        return [
            f"Refuted: {model} gets {result['counterexample']} wrong.",
            f"  It answers {result['answer']}, and the truth is {result['true_answer']}.",
        ]
    if result["verdict"] == "proved":
        leads = (
            f"  In all {result['views']:,} views, the right token leads by at least "
            f"{result['least_margin']:.2f} logits. The allowance for rounding is "
            f"{result['allowance']:.2g}."
        )
        longest = result["longest_as_run"]
        if pairs := result["pairs"]:
            return [
                f"Proved: {model} is right on all {pairs:,} pairs of up to {longest} digits.",
                leads,
            ]
        return [
            f"Proved: {model} is right at every length.",
            leads,
            "  That covers the weights in exact arithmetic at any length, and the program as it "
            f"runs up to its limit of {longest:,} symbols.",
        ]
    lines = [f"Undecided, for {model}. {result['reason']}"]
    if result["views"]:
        lines.append(f"  {result['views_settled']:,} of {result['views']:,} views are settled.")
    if view := result.get("doubtful_view"):
        *seen, right = (" ".join(slot) for slot in view)
        lines.append(f"  One such view is `{' | '.join(seen)}`, after which `{right}` is right.")
    return lines


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    examples=("arith-jax certify --workdir=runs/column_add",),
)
