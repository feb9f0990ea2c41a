"""The config, metrics and results of one run."""

import contextlib
import dataclasses
import datetime
import functools
import importlib.metadata
import json
import platform
from collections.abc import Callable, Iterator
from typing import Any, Self

from ml_collections import ConfigDict

from arith_jax import __version__
from arith_jax.config.changed_defaults import settled, stored_config
from arith_jax.config.lookup import keep_imports_out_of
from arith_jax.config.own_code import own_pieces
from arith_jax.config.schema import flatten
from arith_jax.errors import DivergedError, InputError, cause_of
from arith_jax.runtime import backend, hosts
from arith_jax.runtime.progress import say
from arith_jax.storage import files, legacy, locks, paths
from arith_jax.storage.identity import Digest, Identity, answering, changes, own_code
from arith_jax.storage.paths import Path
from arith_jax.storage.tensorboard import EVENTS_FILE, as_events
from arith_jax.types import PathLike

TRAINED = "trained"
_RECORD = "run.json"
FAILURE = "failure.json"
FINISHED, FAILED, UNFINISHED, PENDING, IMPORTED = STATUSES = (
    "finished",
    "failed",
    "unfinished",
    "pending",
    "imported",
)
"""An unfinished run is training or was interrupted. A pending one has not begun."""
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclasses.dataclass(frozen=True)
class RunDirectory:
    """Names the files of one run. docs/run-directory.md lists them."""

    path: Path
    config: ConfigDict
    origin: dict[str, Any] = dataclasses.field(default_factory=lambda: {"kind": TRAINED})
    """Where the weights came from: its `kind` is `TRAINED`, or names an importer."""

    @staticmethod
    def is_run(path: Path) -> bool:
        return (path / _RECORD).is_file()

    @classmethod
    def open(cls, workdir: PathLike) -> Self:
        path = paths.path_of(workdir)
        if not cls.is_run(path):
            cause = f"it has no {_RECORD}" if path.exists() else "there is no such directory"
            raise InputError(f"No run in {path}: {cause}. `arith-jax train` or `import` makes one.")
        record = files.read_json(path / _RECORD)
        if not all(isinstance(record.get(key), dict) for key in ("config", "origin")):
            raise InputError(f"{path / _RECORD} is damaged: it lacks the run's config or origin.")
        return cls(path, stored_config(record["config"]), record["origin"])

    @classmethod
    def open_or_failed(cls, path: Path) -> Self:
        """Opens a run, or the record that a sweep's run left when it failed before it began."""
        if cls.is_run(path):
            return cls.open(path)
        config = files.read_json(path / FAILURE).get("config", {})
        return cls(path, stored_config(config))

    def outcome(self) -> tuple[str, dict[str, Any]]:
        """Returns the run's status, with its result or the record of its failure if it has one."""
        if not self.trained_here:
            return IMPORTED, {}
        if result := self.is_run(self.path) and self.stored_result():
            return FINISHED, result
        if failure := files.read_if_whole(self.failure):
            return FAILED, failure
        return UNFINISHED if self.is_run(self.path) else PENDING, {}

    def stored_result(self) -> dict[str, Any] | None:
        """Returns the result at the config's steps, even if they have since been raised."""
        at_end = self.record["config"]["steps"] == self.config.steps
        return self.read_result(None if at_end else self.config.steps)

    @contextlib.contextmanager
    def writing(
        self, identity: Identity | None = None, parameters: int | None = None
    ) -> Iterator[None]:
        """Locks the directory, and creates the run unless it is there already.

        Ask `exists` first, so that a directory that is not ours gets no lock file.
        """
        locks.require_shared(self.path)
        with locks.writing(self.path):
            described = backend.describe()
            create = functools.partial(self._create, described, identity or {}, parameters)
            hosts.on_lead(lambda: self._lengthen() if self.exists() else create())
            yield

    def exists(self) -> bool:
        """Tells whether the directory holds this run, and raises `InputError` if it holds another.

        The stored run may have fewer steps, or more if it has finished at these steps before.
        """
        if (self.path / _RECORD).exists():
            self.open(self.path)._require_same(self)
            return True
        files.require_vacant(self.path, "run", FAILURE)
        return False

    def _require_same(self, wanted: Self) -> None:
        if self.origin != wanted.origin:
            raise InputError(
                f"{self.path} holds another run, with weights from another source "
                f"({self.origin.get('kind')}). Choose another work directory."
            )
        stored, given = flatten(self.config), flatten(settled(wanted.config, [self.config]))
        longer = given["steps"] > stored["steps"] and self.trained_here
        if longer and stored["optimizer.schedule"] == "constant":
            stored["steps"] = given["steps"]
        if given["steps"] < stored["steps"] and self.result_at(given["steps"]).exists():
            stored["steps"] = given["steps"]
        changes = [
            f"{key} is {stored.get(key)!r} there and {given.get(key)!r} here"
            for key in stored | given
            if stored.get(key) != given.get(key)
        ]
        if changes:
            fixed = "Its schedule fixes its steps. " * (longer and stored["steps"] < given["steps"])
            raise InputError(
                f"{self.path} holds a run with another config: {'; '.join(changes)}. "
                "Repeat its settings to resume it, or choose another work directory. "
                f"{fixed}--config.init_from={self.path} starts a new run from its weights."
            )

    def _lengthen(self) -> None:
        """Raises the stored steps to the config's, if those are more.

        The earlier result is kept.
        """
        record = files.read_json(self.path / _RECORD)
        if (steps := record["config"]["steps"]) < self.config.steps:
            if self.result.exists():
                files.write_bytes(self.result_at(steps), self.result.read_bytes())
                self.result.unlink()
            record["config"]["steps"] = self.config.steps
            files.write_json(self.path / _RECORD, record)

    def _create(
        self, described: dict[str, Any], identity: Identity, parameters: int | None
    ) -> None:
        self.failure.unlink(missing_ok=True)  # An earlier attempt may have had another config.
        record = {
            "config": settled(self.config).to_dict(),
            "origin": self.origin,
            "identity": identity,
            "earlier_hashes": {k: x.earlier for k, x in identity.items() if isinstance(x, Digest)},
            "parameters": parameters,
            **({"lifts_penalties": True} if self.config.endpoint.url else {}),
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version(), "arith_jax": __version__}
            | {name: importlib.metadata.version(name) for name in _LIBRARIES},
            "platform": {"system": platform.system(), "machine": platform.machine()} | described,
        }
        files.write_json(self.path / _RECORD, record)

    @property
    def record(self) -> dict[str, Any]:
        """Returns the content of `run.json`, which is empty before the run is created."""
        return files.read_json(self.path / _RECORD) if self.is_run(self.path) else {}

    @property
    def identity(self) -> Identity:
        """Returns the identity with which the run began.

        Its `weights` are pretrained ones, if any.
        """
        return self.record.get("identity", {})

    @property
    def trained_here(self) -> bool:
        return self.origin.get("kind") == TRAINED

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def rounds(self) -> Path:
        return self.path / "rounds"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    def result_at(self, steps: int) -> Path:
        """Returns where the result is kept that the run had before its `steps` were raised."""
        return self.path / f"result_{steps}.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def problems(self) -> Path:
        return self.path / "problems.json"

    @property
    def validation(self) -> Path:
        return self.path / "validation.json"

    @property
    def failure(self) -> Path:
        return self.path / FAILURE

    @property
    def earlier(self) -> Path:
        return self.path / "init_from.json"

    @property
    def pretrained(self) -> Path:
        return self.path / "pretrained.json"

    @property
    def replies(self) -> Path:
        return self.path / "replies"

    @property
    def server(self) -> Path:
        return self.path / "server.json"

    @property
    def lifts_penalties(self) -> bool:
        """Tells whether its requests ask for no repetition penalty, as those of a new run do."""
        return legacy.lifts_penalties(self.record)

    def require_code_outside(self) -> None:
        """Refuses a run whose pieces would be imported from its own directory, which is data."""
        if not paths.is_remote(self.path):
            keep_imports_out_of(paths.local(self.path), own_pieces(self.config))

    def read_result(self, steps: int | None = None) -> dict[str, Any] | None:
        """Returns the result, or the one from before the run's `steps` were raised from these.

        Returns None if that result is missing or damaged, or if other code gave it.
        """
        stored = files.read_if_whole(self.result if steps is None else self.result_at(steps))
        return stored and self.earlier_files.result(stored)

    def store_result(self, result: dict[str, Any]) -> dict[str, Any]:
        """Marks the run as finished, and returns the result as it reads back."""
        stored = files.write_json(self.result, result)
        hosts.on_lead(lambda: self.failure.unlink(missing_ok=True))
        return stored

    def store_failure(self, error: Exception) -> None:
        """Records why the run failed. The record stands until the run finishes.

        It holds the config too, since a sweep's run may fail before it has been created.
        """
        record = {"error": cause_of(error), "diverged": isinstance(error, DivergedError)}
        files.write_json(self.failure, record | {"config": settled(self.config).to_dict()})

    def read_scores(self) -> Iterator[dict[str, Any]]:
        """Yields each stored result of `eval lengths`, those over both operands included."""
        for folder in ("lengths", "grids"):
            for path in paths.children(self.path / folder):
                stored = files.read_if_whole(path) if path.suffix == ".json" else None
                if score := stored and self.earlier_files.score(stored):
                    yield score

    @functools.cached_property
    def earlier_files(self) -> legacy.EarlierFiles:
        """Returns the reader that completes this run's files, if an earlier release wrote them."""
        return legacy.EarlierFiles(self.path, self.config, self.trained_here, self._is_own_code)

    def _is_own_code(self, identity: Identity) -> bool:
        """Tells whether a result's hashes stand for the code with which the run began."""
        code = {key: x for key, x in self.identity.items() if key in own_pieces(self.config)}
        if not changes(identity, code):
            return True
        present = self.present_code()  # Two methods may have hashed the same code.
        return bool(present) and not any(changes(answering(x), present) for x in (code, identity))

    def present_code(self) -> dict[str, Digest]:
        """Returns the hashes that the run's pieces have now, or none if they cannot be imported."""
        try:
            self.require_code_outside()
            return own_code(self.config)
        except InputError:
            return {}

    def append_metrics(self, row: dict[str, Any]) -> None:
        files.append(self.metrics, _line({"format_version": files.FORMAT_VERSION, **row}))
        files.append(self.path / EVENTS_FILE, as_events([row]))

    def read_metrics(self) -> list[dict[str, Any]]:
        """Leaves out blank and damaged lines, and a last one that was cut off."""
        return self._metrics()[0]

    def _metrics(self) -> tuple[list[dict[str, Any]], list[bytes]]:
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        rows, damaged = [], []
        for line in filter(bytes.strip, lines):
            try:
                row = json.loads(line)
                rows.append(row | {"step": int(row["step"])})
            except (ValueError, TypeError, KeyError):
                damaged.append(line + b"\n")
        if damaged:
            say(f"warning: {self.metrics} has {len(damaged):,} damaged lines, which are left out.")
        return rows, damaged

    def keep_metrics(self, wanted: Callable[[int], bool]) -> list[dict[str, Any]]:
        """Keeps the rows of the wanted steps, but not one that was cut off."""
        whole, damaged = self._metrics()
        rows = [row for row in whole if wanted(row["step"])]
        if damaged:
            files.append(self.metrics.with_suffix(".damaged"), b"".join(damaged))
        files.write_bytes(self.metrics, b"".join(map(_line, rows)))
        files.write_bytes(self.path / EVENTS_FILE, as_events(rows))
        return rows


def _line(row: dict[str, Any]) -> bytes:
    return json.dumps(row).encode() + b"\n"
