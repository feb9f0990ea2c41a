"""`arith-jax eval lengths`."""

import textwrap
from typing import Any

from absl import flags

import arith_jax
from arith_jax.cli.command import Command, Report, define_scoring_flags
from arith_jax.cli.requests import any_failed, counted, define_dry_run, left_out
from arith_jax.config.schema import comma_list, length_list
from arith_jax.errors import InputError, printable
from arith_jax.plots.percent import percent

_WIDTH = 90


def _define_flags(values: flags.FlagValues) -> None:
    define_scoring_flags(values)
    text = "Lengths between commas, or a range such as 41:101. Default: the run's test.lengths."
    flags.DEFINE_string("lengths", None, text, flag_values=values)
    text = "Lengths of the second operand, for a grid with a heat map."
    flags.DEFINE_string("b_lengths", None, text, flag_values=values)
    flags.DEFINE_integer(
        "examples",
        200,
        "The number of problems for each length and repetition level.",
        flag_values=values,
    )
    text = "Repetition levels, between commas: the chance that a symbol repeats the last."
    flags.DEFINE_string("alpha", "0.1", text, flag_values=values)
    flags.DEFINE_integer(
        "seed",
        0,
        "The seed that draws the problems. Only the default, 0, enters reports.",
        flag_values=values,
    )
    text = "Also draws this many answers to each problem, for pass@k and their majority vote."
    flags.DEFINE_integer("samples", None, text, flag_values=values)
    text = "The temperature at which --samples are drawn. Default: 1."
    flags.DEFINE_float("temperature", None, text, flag_values=values)
    define_dry_run(values)


def _run(values: flags.FlagValues, arguments: list[str]) -> Report:
    alphas = comma_list("--alpha", values.alpha, float)
    run = arith_jax.load_run(values.workdir, step=values.step, precision=values.precision)
    text = run.config.test.lengths if values.lengths is None else values.lengths
    if not text:
        raise InputError("Name the lengths to score, as in --lengths=5,30,80.")
    lengths = length_list("--lengths", text)
    b_lengths = None if values.b_lengths is None else length_list("--b_lengths", values.b_lengths)
    result = run.score_lengths(
        lengths,
        b_lengths=b_lengths,
        alphas=alphas,
        examples=values.examples,
        seed=values.seed,
        dry_run=values.dry_run,
        samples=values.samples,
        temperature=values.temperature,
    )
    if values.dry_run:
        return counted(result)
    return Report(result, _describe(result), failed=any_failed(result))


def describe_means(result: dict[str, Any]) -> list[str]:
    """Returns the lines for the means over the lengths and for the chance level, if any."""
    lines, count, noun = [], len(result["accuracy"]), "lengths"
    if result.get("b_lengths"):
        count, noun = len(result["lengths"]) * len(result["b_lengths"]), "pairs of lengths"
    if count > 1 and result.get("mean") is not None:
        lines.append(
            f"Mean over {count:,} {noun}, at alpha {result['alphas'][0]:g}: "
            f"{percent(result['mean'])} exact match, {percent(result['token_mean'])} of tokens."
        )
        marks = result.get("self_trained", {}).values()
        if marks and result.get("b_lengths"):
            marks = [
                x["self_trained"] for x in result["cells"] if x["alpha"] == result["alphas"][0]
            ]
        if trained := sum(marks):
            lines[-1] += f" It includes {trained:,} that the rounds trained on."
    if result.get("chance"):
        lines.append(f"A guess gets {percent(result['chance'])} of tokens right.")
    return lines


def _name_of(cell: dict[str, Any]) -> str:
    """Returns a cell's first two columns: its length and its alpha."""
    size = "x".join(str(cell[key]) for key in ("length", "b_length") if key in cell)
    alpha = "carries" if cell["alpha"] is None else f"{cell['alpha']:g}"
    return f"{size:>6}{alpha:>9}"


def _sampled(result: dict[str, Any]) -> list[str]:
    """Returns the table of pass@k and of the vote."""
    cells = result["cells"]
    names = ["vote", *(f"pass@{k}" for k in cells[0]["pass_at_k"])]
    rows = ([_name_of(x), *map(percent, (x["vote"], *x["pass_at_k"].values()))] for x in cells)
    title = "With {samples:,} samples of each problem, at a temperature of {temperature:g}:"
    table = [f"{'length':>6}{'alpha':>9}", *names], *rows
    return ["", title.format(**result), *("".join(f"{x:>11}" for x in row) for row in table)]


def _describe(result: dict[str, Any]) -> str:
    from arith_jax.evals.mistakes import shortest_examples

    lines = [
        f"{'length':>6}{'alpha':>9}{'correct':>15}{'':9}{'95% interval':>19}{'tokens':>9}  mistakes"
    ]
    for cell in result["cells"]:
        counts = "{correct:,} of {examples:,}".format(**cell)
        interval = " to ".join(map(percent, cell["interval"] or ()))
        notes = [f"{count:,} {kind.replace('_', ' ')}" for kind, count in cell["errors"].items()]
        for kind, count in cell.get("unanswered", {}).items():
            notes.append(f"(and {count:,} not scored: {kind.replace('_', ' ')})")
        if "bigram_correct" in cell and cell["examples"]:
            notes.append(f"(a bigram table: {percent(cell['bigram_correct'] / cell['examples'])})")
        if cell.get("self_trained"):
            notes.append("(self-trained)")
        if cell["distinct"] < cell["examples"] / 2:
            notes.append(f"(only {cell['distinct']:,} different problems)")
        if cell["in_training"] is None:
            notes.append(f"({cell['maybe_in_training']:,} may have been training problems)")
        elif cell["in_training"] and cell["alpha"] is None:
            notes.append(f"({cell['in_training']:,} were training problems)")
        elif cell["in_training"]:
            notes.append("(all were training problems: no other came up)")
        row = f"{_name_of(cell)}{counts:>15}{percent(cell['accuracy']):>9}"
        tokens = percent(cell["token_accuracy"])
        lines.append(f"{row}{interval:>19}{tokens:>9}  {', '.join(notes)}".rstrip())
    lines += describe_means(result)
    lines += _sampled(result) if "samples" in result else []

    for kind, example in shortest_examples(result["cells"]).items():
        lines += ["", f"An example of {kind.replace('_', ' ')}:"]
        for key in ("problem", "expected", "output"):
            cut = textwrap.wrap(printable(example[key]), _WIDTH) or [""]
            lines.append(f"  {key:<10}{cut[0]}{' ...' * (len(cut) > 1)}")
    if any(cell["in_training"] is None for cell in result["cells"]):
        lines += [
            "",
            "The weights were imported, or trained on fresh data, and may have seen these.",
        ]
    lines += ["", result["note"]] if "note" in result else []
    lines += ["", f"Figure: {result['figure']}"] if "figure" in result else []
    return "\n".join([*lines, "", *left_out(result), f"Stored in {result['file']}"])


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    backend="hosts",
    examples=(
        "arith-jax eval lengths --workdir=runs/column --lengths=5,30,80 --examples=500",
        "arith-jax eval lengths --workdir=runs/column --lengths=30 --alpha=0.1,0.5,1",
    ),
)
