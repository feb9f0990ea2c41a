"""A report's data, as rows for its CSV files, its page and `load_results`."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from arith_jax.comparison.names import ALL_KEYS, varied_keys
from arith_jax.comparison.rows import Checkpoint, RunRow, Score
from arith_jax.comparison.settings import STEP, Setting
from arith_jax.evals.counts import wilson_interval
from arith_jax.evals.mistakes import KINDS
from arith_jax.evals.splits import ACCURACIES
from arith_jax.inference.completion import UNANSWERED
from arith_jax.storage.csv_files import writing_csv
from arith_jax.storage.paths import Path

Row = dict[str, Any]

_SCORES = "step", "loss", "train_accuracy", "id_accuracy", "ood_accuracy", "rule_agreement"
_WATCHED = "test_loss", "learning_rate", "gradient_norm", "weight_norm"
_OF_ROUNDS = "round", "frontier", "kept_share", "right_share"
_GROUPS = {"options", *(key.partition(".")[0] for key in ALL_KEYS)}
"""The first words of the config keys. A setting's other keys are labels of its sources."""
_COLUMNS = {"loss": "config.loss"}
"""The column of a config key whose own name is that of a score."""


class DataTables:
    """Makes the rows of each table. A row starts with its setting, config keys and seed."""

    def __init__(
        self, named: Mapping[str, Setting], every_key: bool, all_steps: bool = False
    ) -> None:
        """Prepares the tables of these settings.

        Args:
            named: The settings, by name.
            every_key: Gives each table every config key. Otherwise only `runs` has them all, and
                the others have the keys that vary.
            all_steps: Gives the cells of every scored checkpoint, not of the shown one alone.
        """
        settings = list(named.values())
        self._named, self._all_steps, varied = named, all_steps, varied_keys(settings)
        own = (key for setting in settings for key in setting.keys)
        self._every = [x for x in dict.fromkeys([*varied, *ALL_KEYS, *own]) if x != "seed"]
        tuned = (key for x in settings if x.choice for key in x.choice.values)
        self._keys = self._every if every_key else list(dict.fromkeys([*varied, *tuned]))

    def all(self) -> dict[str, Iterator[Row]]:
        """Returns each table's rows, which are made as they are read."""
        return {
            "runs": self.runs(),
            "lengths": self._cells(grid=False),
            "metrics": self._metrics(),
            "grids": self._cells(grid=True),
            "tuning": self._tuning(),
        }

    def runs(self) -> Iterator[Row]:
        """Yields a row for each reported run."""
        for head, setting, run in self._each_run(self._every):
            yield head | run_row(run, setting.threshold)

    def _each_run(self, keys: Sequence[str]) -> Iterator[tuple[Row, Setting, RunRow]]:
        for name, setting in self._named.items():
            for run in setting.runs:
                yield (
                    {"setting": name, **_values(setting, run, keys), "seed": run.seed},
                    setting,
                    run,
                )

    def _cells(self, grid: bool) -> Iterator[Row]:
        found = [
            (head, setting, run, checkpoint, checkpoint.grid if grid else checkpoint.cells)
            for head, setting, run in self._each_run(self._keys)
            for _, checkpoint in sorted(run.checkpoints.items())
            if self._all_steps or checkpoint is run.shown
        ]
        none = dict.fromkeys(kinds_in(x.errors for *_, cells in found for x in cells), 0)
        none |= dict.fromkeys(UNANSWERED, 0)
        for head, setting, run, checkpoint, cells in found:
            in_range = run.in_range_at(checkpoint)
            fit = None if in_range is None else in_range >= setting.threshold
            yield from (_cell_row(head, checkpoint, cell, none, fit) for cell in cells)

    def _metrics(self) -> Iterator[Row]:
        keys = *_SCORES, *_WATCHED, *_OF_ROUNDS, "mean_loss"
        for head, _, run in self._each_run(self._keys):
            yield from (head | {key: row.get(key) for key in keys} for row in run.metrics)

    def _tuning(self) -> Iterator[Row]:
        """Yields a row for each candidate on each tuning seed."""
        for name, setting in self._named.items():
            choice = setting.choice
            for candidate in choice.candidates if choice else ():
                assert choice is not None
                values = _values(setting, RunRow(candidate.config), self._keys)
                for trial in candidate.trials:
                    yield {
                        "setting": name,
                        **values,
                        "seed": trial.seed,
                        "status": trial.status,
                        "validation_accuracy": trial.accuracy,
                        "validation_loss": trial.loss,
                        "validation_examples": trial.scored,
                        "chosen": candidate == choice.chosen,
                        "at_edge": candidate == choice.chosen and bool(choice.edges),
                        "workdir": trial.workdir,
                    }


def _values(setting: Setting, run: RunRow, keys: Iterable[str]) -> Row:
    """Returns a run's config keys, its sources and any earlier step, under their columns' names."""

    def value(key: str) -> Any:
        if key == STEP or (key in setting.keys and key.partition(".")[0] not in _GROUPS):
            return setting[key]
        return None if setting[key] is None and key not in run.keys else run[key]

    return {_COLUMNS.get(key, key): value(key) for key in keys}


def kinds_in(counts: Iterable[Mapping[str, int]]) -> list[str]:
    """Returns our kinds of mistake, and then the faults of a user's environment."""
    return list(dict.fromkeys([*KINDS, *(kind for found in counts for kind in found)]))


def run_row(run: RunRow, threshold: float) -> Row:
    """Returns a run's status, its scores on the splits, and its costs."""
    result, exposure = run.result, run.shown and run.shown.exposure
    counts = result.get("counts", {})
    return {
        "status": run.status,
        **{key: result.get(key) for key in _SCORES},
        "parameters": run.parameters,
        "seconds": result.get("seconds"),
        "timed_from": result.get("timed_from"),
        "lengths_seconds": run.lengths_seconds,
        **{key: result.get("platform", {}).get(key) for key in ("device_kind", "devices", "cores")},
        "workdir": run.workdir,
        "unanswered": run.unanswered,
        **{f"{name}_scored": counts.get(name, {}).get("scored") for name in ACCURACIES},
        "fit": run.fits(threshold),
        **{key: (run.rounds or [{}])[-1].get(key) for key in ("frontier", "uses_truth")},
        "in_range": run.in_range,
        "longest_trained": exposure and exposure.longest_trained,
        "trained_elsewhere": exposure and exposure.trained_elsewhere,
        "error": run.error,
    }


def _cell_row(head: Row, checkpoint: Checkpoint, cell: Score, none: Row, fit: bool | None) -> Row:
    """Returns a cell's row. `none` has a 0 for each kind of mistake, and of missing reply."""
    sampled = cell.scored and cell.alpha is not None
    low, high = (
        wilson_interval(cell.correct, cell.scored, cell.distinct) if sampled else (None, None)
    )
    return {
        **head,
        "step": checkpoint.step,
        "problems": "carries" if cell.alpha is None else "random",
        "length": cell.length,
        **({"b_length": cell.b_length} if cell.b_length else {}),
        "alpha": cell.alpha,
        "examples": cell.scored,
        "correct": cell.correct,
        "accuracy": cell.accuracy if cell.scored else None,
        "distinct": cell.distinct,
        "in_training": cell.in_training,
        "low": low,
        "high": high,
        "bigram_correct": cell.bigram_correct,
        **none,
        **cell.errors,
        **cell.unanswered,
        "fit": fit,
        "token_accuracy": cell.token_accuracy,
        "self_trained": cell.self_trained,
        "longest_trained": checkpoint.exposure.longest_trained,
    }


def mistakes(setting: Setting) -> Row:
    """Returns each kind of mistake's count and shortest example, over all seeds and cells."""
    cells, counts = [x for run in setting.runs for x in run.cells], collections.Counter[str]()
    for cell in cells:
        for kind, count in cell.errors.items():
            counts[kind] += count
    seen = [cell.in_training for cell in cells]
    longest_first = sorted((x for x in cells if x.examples), key=lambda x: -x.length)
    return {
        "examples": sum(cell.scored for cell in cells),
        "in_training": None if None in seen else sum(filter(None, seen)),
        "counts": counts,
        "shown": {x["kind"]: x for cell in longest_first for x in cell.examples},
    }


def beside_bigram(setting: Setting) -> Row | None:
    """Returns the lowest seed's bigram table, and by length its counts and the model's."""
    cells = [
        x for run in setting.runs for x in run.cells if x.bigram_correct is not None and x.scored
    ]
    if not cells:
        return None
    totals: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for x in sorted(cells, key=lambda cell: cell.length):
        totals[x.length].update(
            examples=x.scored, correct=x.correct, bigram_correct=x.bigram_correct or 0
        )
    table = next(run.bigram_table for run in setting.runs if run.bigram_table)
    return {"table": table, "lengths": totals}


def write_csv(path: Path, rows: Iterator[Row]) -> None:
    """Writes rows that all have the same keys."""
    first = next(rows, None)
    with writing_csv(path, first or ["setting", "seed"]) as write:
        for row in itertools.chain([first] if first else [], rows):
            write(row.values())
