"""A sweep's `sweep.json`: the experiment as it was declared, before anything trained."""

import dataclasses
import hashlib
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

from arith_jax.config.schema import short_key
from arith_jax.errors import InputError
from arith_jax.storage import files, legacy
from arith_jax.storage.paths import Path

RECORD = "sweep.json"
_LONGEST_NAME = 120
Keys = Mapping[str, Any]
"""Config keys in their dotted form, with their values."""


class Declared(NamedTuple):
    """Describes one reported run: a setting with one seed."""

    name: str
    """The run's directory within the sweep, as `FOLDER/seedN`. A tuned run lies one level deeper,
    under the candidate that won: see `reported_name`."""
    settings: Keys
    """The keys that the grid set."""
    config: Keys
    """Every key that differs from its default. For a tuned run, no candidate is applied yet."""

    @property
    def folder(self) -> str:
        """Returns the directory that all seeds of the run's setting share."""
        return self.name.rpartition("/")[0]

    @property
    def seed(self) -> int:
        """Returns the run's seed."""
        return int(self.config.get("seed", 0))


class Tuning(NamedTuple):
    """Describes how one setting is tuned."""

    candidates: list[Keys]
    """The keys that each candidate changes."""
    seeds: list[int]
    """The seeds on which every candidate trains. None of them is reported."""


@dataclasses.dataclass
class SweepRecord:
    """Holds all that the commands on one directory have declared. A command only adds to it."""

    runs: dict[str, Declared] = dataclasses.field(default_factory=dict)
    """Maps the name of each reported run to its declaration."""
    tuning: dict[str, Tuning] = dataclasses.field(default_factory=dict)
    """Maps the folder of each tuned setting to its candidates and tuning seeds."""
    commands: list[dict[str, str]] = dataclasses.field(default_factory=list)
    """Each `command` as text, and the folder that holds a copy of its `sources`."""

    @classmethod
    def read(cls, workdir: Path) -> Self:
        """Reads a directory's record, which is empty if the directory holds no sweep."""
        if not (workdir / RECORD).is_file():
            return cls()
        stored = files.read_json(workdir / RECORD)
        try:
            runs = [Declared(**run) for run in legacy.declared_runs(stored, workdir)]
            tuning = {name: Tuning(**x) for name, x in stored.get("tuning", {}).items()}
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{workdir / RECORD} is damaged: it does not list runs.") from error
        if any(
            ".." in name.split("/") or name[:1] == "/"
            for name in (*tuning, *(x.name for x in runs))
        ):
            raise InputError(f"{workdir / RECORD} is damaged: it lists a run outside {workdir}.")
        return cls({run.name: run for run in runs}, tuning, stored.get("commands", []))

    def write(self, workdir: Path) -> None:
        """Stores the record in the sweep's directory."""
        runs = [run._asdict() for run in self.runs.values()]
        tuning = {name: x._asdict() for name, x in self.tuning.items()}
        content = {"commands": self.commands, "runs": runs, "tuning": tuning}
        files.write_json(workdir / RECORD, content)


def folder_name(keys: Keys, first: Collection[str] = ()) -> str:
    """Returns a directory's name for these keys, such as `dropout=0.1,position=rope`.

    A name that is too long is cut at its end. The keys in `first` then move to its start.
    """
    words = {key: f"{short_key(key)}={x}" for key, x in sorted(keys.items()) if key != "seed"}
    shown = exact = ",".join(words.values()) or "base"
    if len(exact) > _LONGEST_NAME:
        shown = ",".join(words[key] for key in sorted(words, key=lambda key: key not in first))
    safe = re.sub(r"[^\w.,=-]", "_", shown, flags=re.ASCII)[:_LONGEST_NAME]
    return safe if safe == exact else f"{safe},{hashlib.sha256(exact.encode()).hexdigest()[:8]}"


def reported_name(folder: str, candidate: Keys, seed: int) -> str:
    """Returns the directory of a tuned setting's reported run, once this candidate has won."""
    return f"{folder}/{folder_name(candidate)}/seed{seed}"


def trial_name(folder: str, candidate: Keys, seed: int) -> str:
    """Returns the directory of a tuning run: a candidate on one tuning seed."""
    return f"{folder}/{folder_name(candidate)}/tuning_seed{seed}"
