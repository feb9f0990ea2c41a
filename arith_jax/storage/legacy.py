"""Reads what earlier releases stored, and gives it the form that is written today.

No function here writes: a stored file stays as it is. All other code knows only today's form.
"""

import ast
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, cast

from ml_collections import ConfigDict

from arith_jax.config.changed_defaults import old_defaults, stored_config
from arith_jax.config.lookup import find_piece, keep_imports_out_of
from arith_jax.config.model_source import source_of
from arith_jax.config.options import Options
from arith_jax.config.own_modules import Import
from arith_jax.config.schema import changed_keys, make_config
from arith_jax.config.sources import (
    EVERYTHING,
    Sources,
    assigned,
    hashed,
    members_of,
    without_docstrings,
)
from arith_jax.errors import InputError
from arith_jax.runtime.progress import say
from arith_jax.storage import checkpoints, files, paths
from arith_jax.storage.paths import Path
from arith_jax.storage.scores import EXTRA, TEST, TEST_SEED, Exposure
from arith_jax.tasks import TASKS
from arith_jax.tasks.base import Task

Stored = dict[str, Any]
"""The content of a JSON file."""


class _SecondMethod(Sources):
    """Follows names, but not into `try`, `if` or `with`, and not to what changes them on import."""

    def defines(self, statement: ast.stmt, name: str) -> bool:
        guard = isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)
        return name == EVERYTHING or (not guard and name in assigned(statement))

    def asks_for(self, name: str | None, bound: str) -> bool:
        return name in (None, bound)

    def library(self, dotted: str, bound: str) -> list[str]:
        return []

    def looked_up(self, module: ModuleType, node: ast.AST) -> Iterator[str]:
        return iter(())


class _FirstMethod(_SecondMethod):
    """Also leaves out imports inside functions, and the content of tables."""

    def imported(self, module: ModuleType, statement: Import, name: str | None) -> Iterator[str]:
        return super().imported(module, statement, name) if name else iter(())

    def table(self, module: ModuleType, name: str) -> list[str]:
        return []


def code_hashes(piece: Any, module: ModuleType, name: str) -> list[str]:
    """Returns a piece's hashes by the two earlier methods. The first one counts docstrings."""
    first = _FirstMethod().of(module, name) or members_of(piece)
    second = _SecondMethod().of(module, name) or first
    return [hashed(first), hashed(["second way", *map(without_docstrings, second)])]


def hash_aliases(record: Stored, present: Callable[[], Mapping[str, Any]]) -> dict[str, str]:
    """Maps hashes by the earlier methods to today's, as far as one run tells.

    With this, a sweep's old and new seeds of one piece form one setting.

    Args:
        record: The run's `run.json`.
        present: Returns the `Digest` of each piece as it is now. Only an old run needs it.
    """
    if "earlier_hashes" not in record:
        return {old: str(digest) for digest in present().values() for old in digest.earlier}
    stored = record["earlier_hashes"].items()
    return {old: record["identity"][key] for key, hashes in stored for old in hashes}


def lifts_penalties(record: Stored) -> bool:
    """Tells whether a run's requests ask for no repetition penalty. Those of old runs did not."""
    return not record or bool(record.get("lifts_penalties"))


def init_record(record: Stored, task: Task) -> Stored:
    """Completes an `init_from.json` that does not say how long the source's problems were."""
    if "longest_trained" in record:
        return record
    unrecorded = record.get("unrecorded", [] if record["known"] else [{"task": None}])
    lengths = [task.read_problem(x).length for x in record["problems"] if task.reads(x)]
    of_other_tasks = len(lengths) < len(record["problems"])
    return record | {
        "unrecorded": unrecorded,
        "longest_trained": max([0, *lengths, *(x["longest"] for x in unrecorded if x["task"])]),
        "trained_elsewhere": of_other_tasks or not all(x["task"] for x in unrecorded),
    }


def biased_by_rounds(config: ConfigDict, frontier: int, cells: list[Stored]) -> Stored:
    """Marks the cells at the lengths that rounds drew from, in a run that held back by CRC-32.

    Tests avoid what the rounds trained on. Where that is most problems of a length, the held-back
    ones remain, and a CRC is linear, so they are no fair sample. Returns the result's new keys.
    """
    lowest = max(config.data.digits, config.data.b_digits or 0) if config.rounds.growth else 0
    warning = (
        "This run held problems back by CRC-32. In the cells marked `biased`, the test problems "
        "are no fair sample wherever the rounds used up much of that length's problems."
    )
    marked = [
        x | {"biased": True} if lowest < max(x["length"], x.get("b_length", 0)) <= frontier else x
        for x in cells
    ]
    return {"cells": marked, "bias": warning} if any("biased" in x for x in marked) else {}


def declared_runs(record: Stored, folder: Path) -> list[Stored]:
    """Returns the runs of a `sweep.json`, each with its `config`.

    An old one has no configs, and lists only its last command's runs. So the runs that have
    begun are found in its folder.
    """
    if "commands" in record:
        # All seeds of a setting get the same old defaults, and building a config takes a while.
        configs = {x["name"].rpartition("/")[0]: x["config"] for x in record["runs"]}
        old = {folder: old_defaults(make_config(keys)) for folder, keys in configs.items()}
        return [
            x | {"config": x["config"] | old[x["name"].rpartition("/")[0]]} for x in record["runs"]
        ]
    settings = {run["name"]: run["settings"] for run in record.get("runs", [])}
    return [
        {"name": name, "settings": settings.get(name, {}), "config": changed_keys(config)}
        for setting in paths.children(folder)
        for run in paths.children(setting)
        if run.is_dir() and (stored := files.read_if_whole(run / "run.json"))
        for name, config in [(f"{setting.name}/{run.name}", stored_config(stored["config"]))]
    ]


@dataclasses.dataclass
class EarlierFiles:
    """Completes one run's results and scores, where they do not record all that they rest on."""

    folder: Path
    config: ConfigDict
    trained_here: bool
    is_own_code: Callable[[dict[str, str]], bool]
    """Tells whether an identity is that of the code with which the run began. Earlier releases
    stored what changed code gave in the same place as the run's own results."""

    def parameters(self, *stored: Stored) -> int | None:
        """Returns the number of weights, from the first of these files that has it."""
        for content in stored:
            if "parameters" in content:
                return cast(int | None, content["parameters"])
        return checkpoints.count_weights(self.folder / "checkpoints")

    def identity(self, record: Stored) -> dict[str, str]:
        """Returns a run's identity, with the hash of its training file that it may lack."""
        found = dict(record.get("identity", {}))
        unhashed = self.config.data.train_file and "data.train_file" not in found
        if unhashed and (copy := files.read_if_whole(self.folder / "problems.json")):
            found["data.train_file"] = hashlib.sha256("\n".join(copy["d1"]).encode()).hexdigest()
        return found

    def result(self, stored: Stored) -> Stored | None:
        """Returns a `result.json` in today's form, or None if changed code gave it."""
        if "training_length" in stored:
            return stored
        if not self.is_own_code(stored.get("identity", {})):
            say(f"warning: Changed code gave the result in {self.folder}, which is passed over.")
            return None
        added: Stored = {"identity": {}, "counts": {}, "parameters": self.parameters(stored)}
        if self.config.data.curriculum and "longest_trained" in stored:
            added["curriculum_length"] = stored["longest_trained"]
        frontier = (stored.get("rounds") or [{}])[-1].get("frontier", 0)
        return added | stored | self._exposure(frontier, stored.get("longest_trained"))._asdict()

    def score(self, stored: Stored) -> Stored | None:
        """Returns a result of `eval lengths` in today's form, or None if it cannot be known."""
        if self.config.rounds.held_back == "crc32" and "frontier" in stored:
            stored = stored | biased_by_rounds(self.config, stored["frontier"], stored["cells"])
        if "role" in stored:
            return stored
        if "lacks some of these lengths" in stored.get("note", "") and self._task is None:
            say(f"warning: Scores in {self.folder} are passed over. Their lengths need its task.")
            return None
        own = self.is_own_code(stored.get("identity", {})) and stored["seed"] == TEST_SEED
        for cell in stored["cells"]:
            cell |= {key: self._drawn(cell[key]) for key in ("length", "b_length") if key in cell}
            if "maybe_in_training" not in cell and not stored.get("training_set_known", True):
                cell["in_training"] = None  # It was stored as 0.
        added: Stored = {
            "role": TEST if own else EXTRA,
            "created": "",
            "identity": {},
            "bigram_table": None,
        }
        return added | stored | self._exposure(stored.get("frontier", 0), None)._asdict()

    def _exposure(self, frontier: int, reached: int | None) -> Exposure:
        """Works out from the config what training now records."""
        data, elsewhere = self.config.data, not source_of(self.config).reads_symbols
        length = max(data.digits, data.b_digits or 0)
        primed = (data.priming_digits or data.ood_digits) if data.priming_size else 0
        longest = self._drawn(max(reached or length, primed, frontier))
        if self.config.init_from and self._inherited:
            longest = max(longest, self._inherited["longest_trained"])
            elsewhere |= self._inherited["trained_elsewhere"]
        elif self.config.init_from:
            elsewhere = True
        return Exposure(self._drawn(length), longest, elsewhere or not self.trained_here)

    def _drawn(self, length: int) -> int:
        return self._task.length_drawn(length) if self._task else length

    @functools.cached_property
    def _inherited(self) -> Stored | None:
        record = files.read_if_whole(self.folder / "init_from.json")
        return init_record(record, self._task) if record and self._task else None

    @functools.cached_property
    def _task(self) -> Task | None:
        """Returns the run's task, or None if it is a user's and cannot be imported from here."""
        name = self.config.task
        try:
            if ":" in name and not paths.is_remote(self.folder):
                keep_imports_out_of(paths.local(self.folder), {"task": name})
            return Options(self.config).applied(find_piece("task", name, TASKS, Task))()
        except InputError:
            return None
