"""`arith-jax eval rule`."""

from typing import Any

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report, define_scoring_flags
from arith_jax.plots.percent import percent


def _define_flags(values: flags.FlagValues) -> None:
    define_scoring_flags(values)
    text = "The operands' width. Default: the widest that a rule explains."
    flags.DEFINE_integer("digits", None, text, flag_values=values)
    flags.DEFINE_integer(
        "examples",
        10_000,
        "The number of fresh problems on which the rule is tested.",
        flag_values=values,
    )
    flags.DEFINE_integer(
        "seed", 0, "The seed that draws the problems. Default: 0.", flag_values=values
    )


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    run = arith_jax.load_run(values.workdir, step=values.step, precision=values.precision)
    result = run.find_rule(digits=values.digits, examples=values.examples, seed=values.seed)
    lines = ["Answers that stay the same when one digit changes, from the units up:"]
    for tried in result["tried"]:
        lines.append(f"  operands below {result['base']}^{tried['digits']}")
        for name, shares in tried["unchanged"].items():
            lines.append(f"    {name}" + "".join(f"{percent(share):>9}" for share in shares))
        if tried["best_rule"]:
            lines.append(f"    {tried['best_rule']} fits {percent(tried['fit'])} of the answers")
        else:
            lines.append("    no digit of an operand matters, so there is no rule to fit")
    return Report(result, "\n".join([*lines, "", *_verdict(result), f"Stored in {result['file']}"]))


def _verdict(result: dict[str, Any]) -> list[str]:
    if not result["explained"]:
        return ["No rule explains the answers."]
    interval = " to ".join(map(percent, result["interval"]))
    lines = [
        f"Below {result['base']}^{result['digits']}, the model computes {result['words']}:",
        f"  {result['rule']}",
        f"That holds on {percent(result['agreement'])} of {result['examples']:,} fresh problems "
        f"(95% interval: {interval}).",
    ]
    searched = f"among those and all pairs with a + b < {result['exhausted_sum']}"
    if not result["counter_examples"]:
        return [*lines, f"There is no counter-example {searched}."]
    row = "  a = {a}, b = {b}: the model says {model}, the rule {rule}, and the truth is {true}"
    rows = (row.format(**example) for example in result["counter_examples"])
    return [*lines, f"The smallest counter-examples found {searched}:", *rows]


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    examples=("arith-jax eval rule --workdir=runs/quickstart",),
)
