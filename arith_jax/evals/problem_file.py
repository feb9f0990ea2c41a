"""Scores a file of problems, and writes each answer to CSV."""

import collections
import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from arith_jax.data.problem_files import Entry, ProblemFile, Reading
from arith_jax.errors import InputError
from arith_jax.evals.counts import Count
from arith_jax.evals.loaded_model import LoadedModel
from arith_jax.evals.mistakes import kind_of_mistake
from arith_jax.inference.answerer import Model
from arith_jax.inference.completion import Completion
from arith_jax.inference.inspection import within_positions
from arith_jax.runtime import hosts
from arith_jax.runtime.progress import progress_bar
from arith_jax.storage import files, paths
from arith_jax.storage.csv_files import writing_csv
from arith_jax.tasks.base import Problem
from arith_jax.types import PathLike

_COLUMNS = "line", "problem", "answer", "model", "outcome", "trained_on"
_SYMBOLS_AT_ONCE = 200_000


def score_file(
    loaded: LoadedModel,
    source: PathLike,
    out: PathLike | None,
    reading: Reading,
) -> dict[str, Any]:
    file = ProblemFile(source, loaded.experiment.task, reading)
    digest = hashlib.sha256(file.content).hexdigest()
    hosts.require_same("problem file", digest)
    path = loaded.result_path(
        "files", digest, *filter(None, (reading.units_first, reading.columns, reading.pattern))
    )
    table = path.with_suffix(".csv") if out is None else files.writable(out, ".csv")
    on_disk = table.exists() and not (paths.is_remote(table) or paths.is_remote(file.path))
    if table == file.path or (on_disk and os.path.samefile(table, file.path)):
        raise InputError(f"The answers would replace the problem file {table}. Name another.")
    total = sum(1 for _ in file)  # A bad line shows before any scoring.

    text_format, task = loaded.experiment.format, loaded.experiment.task
    count, errors, too_wide = Count(), collections.Counter[str](), 0
    with writing_csv(table, _COLUMNS) as write, progress_bar("file", total, "problems") as bar:
        for chunk in _chunks(file):
            completions = _complete(loaded, [entry.problem for entry in chunk])
            for line, problem in chunk:
                outcome, said, seen = "too_wide", "", loaded.seen.has(problem)
                if done := completions.get(problem):
                    count.add(done, seen)
                    outcome = "correct" if done.correct else kind_of_mistake(text_format, done)
                    errors[outcome] += done.answered and not done.correct
                    said = done.as_text(text_format)
                too_wide += done is None
                texts = task.write_problem(problem), task.write_answer(task.solve(problem)), said
                write([line, *texts, outcome, "" if seen is None else int(seen)])
            bar.update(len(chunk))

    counted = count.as_result()
    trained_on = counted.pop("in_training")
    result = {
        "step": loaded.step,
        "source": str(file.path),
        "sha256": digest,
        **file.report,
        "too_wide": too_wide,
        **counted,
        "errors": dict(+errors),
        "trained_on": trained_on,
        "trained_on_correct": None if trained_on is None else count.correct_in_training,
        **loaded.provenance(),
    }
    return {**files.write_json(path, result), "file": str(path), "csv": str(table)}


def _chunks(file: ProblemFile) -> Iterator[list[Entry]]:
    chunk, symbols = [], 0
    for entry in file:
        chunk.append(entry)
        symbols += entry.problem.length
        if symbols >= _SYMBOLS_AT_ONCE:
            yield chunk
            chunk, symbols = [], 0
    if chunk:
        yield chunk


def _complete(model: Model, problems: Sequence[Problem]) -> dict[Problem, Completion]:
    """Answers the problems in groups of similar length, and returns each one's completion.

    A problem is left out if its worked text is too long for the model.
    """
    done: dict[Problem, Completion] = {}
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: problem.length)
    # Problems of one length may differ in their subwords.
    kind = (lambda x: x) if model.experiment.source.pretrained else (lambda x: x.length)
    samples = {kind(problem): problem for problem in ordered}
    fitting = {key for key, problem in samples.items() if _fits(model, problem)}
    for _, group in itertools.groupby(ordered, lambda x: max(x.length, 8).bit_length()):
        alike = [problem for problem in group if kind(problem) in fitting]
        if alike and model.has_weights and not model.experiment.source.pretrained:
            within = within_positions(model.experiment, model.predictor, alike)
            alike = list(itertools.compress(alike, within))
        done.update(zip(alike, model.complete(alike), strict=True))
    return done


def _fits(model: Model, problem: Problem) -> bool:
    try:
        model.experiment.codec.require_fitting(problem)
    except InputError:
        return False
    return True
