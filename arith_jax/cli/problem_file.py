"""`arith-jax eval file`."""

from typing import Any

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report, define_scoring_flags
from arith_jax.cli.requests import any_failed, counted, define_dry_run, left_out
from arith_jax.plots.percent import percent


def _define_flags(values: flags.FlagValues) -> None:
    define_scoring_flags(values)
    flags.DEFINE_string(
        "problems",
        None,
        "The file of problems: text, CSV, TSV, JSON or JSON Lines.",
        flag_values=values,
    )
    text = "A .csv file for the answers. Default: one in the run."
    flags.DEFINE_string("out", None, text, flag_values=values)
    text = "Skips and counts the lines that cannot be read or state a wrong answer."
    flags.DEFINE_bool("skip_bad_lines", False, text, flag_values=values)
    text = "Says that the file writes its answers, or all its numbers, units first."
    flags.DEFINE_enum("units_first", None, ["answer", "all"], text, flag_values=values)
    text = "Names columns where the guess fails: a=lhs,b=rhs,answer=gold,ignore=note."
    flags.DEFINE_string("columns", "", text, flag_values=values)
    text = "The wording of each line where the guess fails: '{a}+{b} _{answer}'."
    flags.DEFINE_string("pattern", "", text, flag_values=values)
    define_dry_run(values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    run = arith_jax.load_run(values.workdir, step=values.step, precision=values.precision)
    result = run.score_file(
        values.problems,
        out=values.out,
        skip_bad_lines=values.skip_bad_lines,
        dry_run=values.dry_run,
        units_first=values.units_first,
        columns=values.columns,
        pattern=values.pattern,
    )
    if values.dry_run:
        return counted(result)
    return Report(result, "\n".join(_describe(result)), failed=any_failed(result))


def _describe(result: dict[str, Any]) -> list[str]:
    scored, correct, seen = result["scored"], result["correct"], result["trained_on"]
    share = f" ({percent(result['accuracy'])})" if scored else ""
    lines = [f"Read {result['problems']:,} problems. {correct:,} of {scored:,} are correct{share}."]
    if result["duplicates"]:
        lines.append(f"{result['duplicates']:,} are duplicates, and count each time.")
    if used := [f"{name!r} as {field}" for name, field in result["columns"].items()]:
        ignored = ", ".join(map(repr, result["ignored_columns"]))
        lines.append(f"Columns: {', '.join(used)}." + f" Ignored: {ignored}." * bool(ignored))
    if result["too_wide"]:
        lines.append(f"{result['too_wide']:,} are too wide for this model, and were not scored.")
    lines += left_out(result)
    if seen is None:
        lines.append(
            f"It may have been trained on {result['maybe_in_training']:,} of them: its weights "
            "were imported, or trained on fresh data."
        )
    else:
        lines.append(f"The model was trained on {seen:,} of them.")
        if 0 < seen < scored:
            fresh = percent((correct - result["trained_on_correct"]) / (scored - seen))
            lines[-1] += f" Of the others, {fresh} are correct."
    if result["skipped"]:
        lines.append(f"Skipped {result['skipped']:,} bad lines. The first:")
        lines += ["  line {line}: {cause}".format(**x) for x in result["skipped_lines"][:5]]
    return [*lines, f"Answers: {result['csv']}"]


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir", "problems"),
    backend="hosts",
    examples=("arith-jax eval file --workdir=runs/quickstart --problems=sums.csv",),
)
