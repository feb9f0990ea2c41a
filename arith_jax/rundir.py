"""The config, metrics and results of one run."""

import dataclasses
import datetime
import importlib.metadata
import json
import platform
from pathlib import Path
from typing import Any, Self

from ml_collections import ConfigDict

from arith_jax import devices, files
from arith_jax.config import flatten, make_config
from arith_jax.errors import InputError

TRAINED = "trained"
_RECORD = "run.json"
_LIBRARIES = ("arith_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclasses.dataclass(frozen=True)
class RunDirectory:
    path: Path
    config: ConfigDict
    origin: dict[str, Any]
    """Where the weights came from: its `kind` is `TRAINED`, or names an importer."""

    @classmethod
    def open(cls, workdir: files.PathLike) -> Self:
        path = files.local_path(workdir)
        if not (path / _RECORD).is_file():
            cause = f"it has no {_RECORD}" if path.exists() else "there is no such directory"
            raise InputError(
                f"No run in {path}: {cause}. `arith-jax train` or `import-mingpt` makes one."
            )
        record = files.read_json(path / _RECORD)
        if not all(isinstance(record.get(key), dict) for key in ("config", "origin")):
            raise InputError(f"{path / _RECORD} is damaged: it lacks the run's config or origin.")
        return cls(path, make_config(record["config"]), record["origin"])

    @classmethod
    def claim(cls, workdir: files.PathLike, config: ConfigDict, origin: dict[str, Any]) -> Self:
        """Creates the run, or opens it if the directory holds this very run already."""
        path = files.local_path(workdir)
        wanted = cls(path, config, origin)
        if (path / _RECORD).exists():
            cls.open(path)._require_same(wanted)
        elif path.exists() and not _is_empty_directory(path):
            raise InputError(f"{path} is neither a run nor an empty directory. Choose another.")
        else:
            wanted._create()
        return wanted

    def _require_same(self, wanted: Self) -> None:
        if self.origin != wanted.origin:
            raise InputError(
                f"{self.path} holds another run, with weights from another source "
                f"({self.origin.get('kind')}). Choose another work directory."
            )
        stored = flatten(self.config)
        changes = [
            f"{key} is {stored[key]!r} there and {value!r} here"
            for key, value in flatten(wanted.config).items()
            if value != stored[key]
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a run with another config: {'; '.join(changes)}. "
                "Repeat its settings to resume it, or choose another work directory."
            )

    def _create(self) -> None:
        record = {
            "config": self.config.to_dict(),
            "origin": self.origin,
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version()}
            | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "platform": {"system": platform.system(), "machine": platform.machine()}
            | devices.describe(),
        }
        self.path.mkdir(parents=True, exist_ok=True)
        files.write_json(self.path / _RECORD, record)

    @property
    def trained_here(self) -> bool:
        return self.origin.get("kind") == TRAINED

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def lattices(self) -> Path:
        return self.path / "lattice"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    def append_metrics(self, row: dict[str, Any]) -> None:
        with self.metrics.open("a") as file:
            file.write(json.dumps({"format_version": files.FORMAT_VERSION, **row}) + "\n")

    def drop_metrics_after(self, step: int) -> None:
        """Removes the rows that a resumed run will write again, and a row that was cut off."""
        if self.metrics.exists():
            rows = self.metrics.read_bytes().split(b"\n")[:-1]
            with files.replacing(self.metrics) as file:
                file.writelines(row + b"\n" for row in rows if json.loads(row)["step"] <= step)


def _is_empty_directory(path: Path) -> bool:
    return path.is_dir() and all(entry.suffix == files.PARTIAL_SUFFIX for entry in path.iterdir())
