"""`arith-jax ask`."""

from typing import Any

from absl import flags

from arith_jax.cli.command import Command, Report, define_scoring_flags
from arith_jax.cli.trace_text import describe_trace


def _define_flags(values: flags.FlagValues) -> None:
    define_scoring_flags(values)
    flags.DEFINE_bool(
        "trace",
        False,
        "Prints every token that the model and its environment write.",
        flag_values=values,
    )


def _run(values: flags.FlagValues, problems: list[str]) -> Report:
    from arith_jax.data.reading import read_problem
    from arith_jax.evals.loaded_model import LoadedModel
    from arith_jax.inference.completion import FAILED
    from arith_jax.inference.trace import trace_of

    loaded = LoadedModel.load(values.workdir, values.step, values.precision)
    text_format = loaded.experiment.format
    read = [read_problem(text_format.task, text) for text in problems]
    completions = loaded.complete(read)
    answers = [done.as_text(text_format) for done in completions]
    content: dict[str, Any] = {"problems": problems, "answers": answers}
    content |= loaded.provenance()
    lines = [
        f"{' '.join(problem.split()).rstrip('= ')} = {answer}"
        for problem, answer in zip(problems, answers, strict=True)
    ]
    failed = any(done.cut_off == FAILED for done in completions)
    if failed or not values.trace:
        return Report(content, "\n".join(lines), failed)
    content["traces"] = [trace_of(text_format, *x) for x in zip(read, completions, strict=True)]
    pairs = zip(map(describe_trace, content["traces"]), lines, strict=True)
    return Report(content, "\n\n".join(map("\n".join, pairs)))


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    argument="PROBLEM",
    repeated=True,
    backend="hosts",
    examples=(
        "arith-jax ask --workdir=runs/quickstart 349+705 1349+2705",
        "arith-jax ask --workdir=runs/tutor --trace 95+7",
    ),
)
