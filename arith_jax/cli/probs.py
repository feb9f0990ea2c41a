"""`arith-jax eval probs`."""

import itertools
from typing import Any

from absl import flags

from arith_jax.cli.command import Command, Report, define_run_flags
from arith_jax.cli.lattice import define_window_flags, read_window
from arith_jax.errors import InputError


def _define_flags(values: flags.FlagValues) -> None:
    define_run_flags(values)
    define_window_flags(values)


def _run(values: flags.FlagValues, texts: list[str]) -> Report:
    from arith_jax.cli.stored import store
    from arith_jax.data.reading import read_problem
    from arith_jax.evals import probs
    from arith_jax.evals.loaded_model import LoadedModel
    from arith_jax.plots.probs import distance_figure, probabilities_figure

    windowed, (a, b) = any(values[x].present for x in ("a", "b", "sample")), read_window(values)
    if windowed and texts:
        raise InputError("Give either problems, or a window with --a, --b and --sample.")
    loaded = LoadedModel.load(values.workdir, values.step)
    loaded.experiment.source.require_symbols("`eval probs`")
    settings: tuple[Any, ...] = a, b, values.sample, values.seed
    if windowed:
        result = probs.over_window(loaded, *settings)
        figure, lines = distance_figure(result), _window_lines(result)
    else:
        settings = tuple(read_problem(loaded.experiment.task, text) for text in texts)
        result = probs.side_by_side(loaded, settings or probs.papers_problems(loaded))
        figure, lines = probabilities_figure(result), _problem_lines(result)
    stored = store(loaded.result_path("probs", *settings), {"step": loaded.step, **result}, figure)
    return Report(stored, "\n".join([*lines, f"Figure: {stored['figure']}"]))


def _problem_lines(result: dict[str, Any]) -> list[str]:
    columns = [
        ["position", *map(str, range(1, 1 + max(len(x["tokens"]) for x in result["problems"])))]
    ]
    for one in result["problems"]:
        chosen = zip(one["tokens"], one["probabilities"], strict=True)
        cells = (f"{token} {row[result['vocabulary'].index(token)]:.4f}" for token, row in chosen)
        columns.append([one["problem"], *cells])
    widths = [max(map(len, column)) + 2 for column in columns]
    rows = itertools.zip_longest(*columns, fillvalue="")
    lines = ["Each token written, and its probability:"]
    lines += ["".join(map(str.rjust, row, widths)) for row in rows]
    if result["distances"]:
        lines += ["", f"Distances between problems that are equivalent under {result['rule']}:"]
        lines += [
            f"  {x['distance']:.2e}  {' and '.join(x['problems'])}" for x in result["distances"]
        ]
    return lines


def _window_lines(result: dict[str, Any]) -> list[str]:
    scope = "all" if result["sample_seed"] is None else "a uniform random sample of"
    interval = " (95% interval: {:.2e} to {:.2e})".format(*x) if (x := result["interval"]) else ""
    return [
        f"Of {scope} {result['pairs']:,} pairs, {result['compared']:,} stand for another under "
        f"{result['rule']}.",
        f"Their mean distance to it is {result['mean_distance']:.2e}{interval}.",
        "The farthest is a = {a}, b = {b}, at {distance:.2e}.".format(**result["farthest"]),
    ]


COMMAND = Command(
    run=_run,
    define_flags=_define_flags,
    required=("workdir",),
    argument="PROBLEM",
    repeated=True,
    optional=True,
    backend="hosts",
    examples=(
        "arith-jax eval probs --workdir=runs/quickstart 349+705 1349+2705",
        "arith-jax eval probs --workdir=runs/quickstart --a=0:3000 --b=0:300",
    ),
)
