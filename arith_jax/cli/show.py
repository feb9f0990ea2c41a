"""`arith-jax show`."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from absl import flags

from arith_jax.cli.command import Command, Report
from arith_jax.cli.config_flags import define_config, define_config_keys

if TYPE_CHECKING:
    from arith_jax.experiment import Experiment
    from arith_jax.tasks.base import Problem

_NAME_WIDTH = 10


def _run(values: flags.FlagValues, problems: list[str]) -> Report:
    from arith_jax.data.reading import read_problem
    from arith_jax.evals.mistakes import how_scored
    from arith_jax.experiment import Experiment
    from arith_jax.formats.transcript import Transcript

    experiment = Experiment.from_config(values.config)
    problem, join = read_problem(experiment.task, problems[0]), experiment.format.join
    rows, length = _rows(experiment, problem)
    text = "\n".join(join(tuple(rows[key])) for key in ("tokens", "labels") if key in rows)
    if experiment.codec.running_text or not experiment.source.has_weights:
        text = "".join(map(Transcript(experiment.format).line, [*experiment.data.shots(), problem]))
        text = text.rstrip()
    scoring = how_scored(experiment.format, problem)
    content = {"text": text, **rows, "prompt_length": length, "scoring": scoring}
    tables = _tables(rows) if experiment.source.has_weights else []  # A server has its own tokens.
    return Report(content, "\n\n".join([text, *tables, scoring]))


def _rows(experiment: "Experiment", problem: "Problem") -> tuple[dict[str, list[Any]], int]:
    """Returns what there is to say about each token of the worked text, and the prompt's length."""
    import numpy as np

    prompt, target, mask = (array[0] for array in experiment.codec.encode([problem]))
    model, names, length = experiment.model(), experiment.codec.names, len(prompt)
    ids = prompt if model.layout.tags else np.concatenate([prompt, target])
    located = model.position_ids(prompt[:, None], ids[:, None])[:, 0]
    written = model.decoder_positions(located[length:], located[length - 1])
    return {
        "tokens": list(names(ids)),
        "ids": ids.tolist(),
        "positions": located[:length].tolist() + written.tolist(),
        **({"labels": list(names(target))} if model.layout.tags else {}),
        "loss_mask": [0] * (len(ids) - len(mask)) + mask.astype(int).tolist(),
    }, length


def _tables(rows: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """Yields the rows as tables, with as many columns to each as fit the terminal."""
    limit = shutil.get_terminal_size((100, 24)).columns
    names = [f"{name:<{_NAME_WIDTH}}" for name in rows]
    lines = names
    for column in zip(*rows.values(), strict=True):
        width = 1 + max(len(str(cell)) for cell in column)
        if lines is not names and len(lines[0]) + width > limit:
            yield "\n".join(lines)
            lines = names
        lines = [f"{line}{cell:>{width}}" for line, cell in zip(lines, column, strict=True)]
    yield "\n".join(lines)


COMMAND = Command(
    run=_run,
    define_flags=define_config,
    define_more_flags=define_config_keys,
    required=("config",),
    argument="PROBLEM",
    examples=(
        "arith-jax show --config=equivalence_add 349+705",
        'arith-jax show --config=locating --config.format.markers=random "2 2 2"',
    ),
)
