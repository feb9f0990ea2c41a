"""Weights and optimiser state on disk, through orbax: `checkpoints/STEP/{params,training}`.

Orbax sees only local directories, and each host's own copy of the arrays.
"""

import contextlib
import errno
import itertools
import math
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from arith_jax.errors import InputError
from arith_jax.runtime import hosts
from arith_jax.runtime.progress import say
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path

_CHECKSUMS, _NOTES = "checksums.json", "notes.json"
_UPLOADING = "uploading"
_OVERHEAD_BYTES = 2**15
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class DamagedError(InputError):
    """A checkpoint cannot be read. An earlier one may still serve."""


def saved_steps(directory: Path) -> list[int]:
    """Lists the complete checkpoints.

    A checkpoint gets its step's name once it is complete. In a bucket, it loses a marker.
    """
    named = (entry for entry in paths.children(directory) if entry.name.isdecimal())
    return sorted(int(entry.name) for entry in named if not (entry / _UPLOADING).exists())


def save(directory: Path, step: int, notes: dict[str, Any] | None = None, **items: Any) -> None:
    """Writes trees of arrays and any notes. A damaged checkpoint of this step is kept aside."""
    target = directory / str(step)
    with _staging(target) as staged:
        _require_disk_space(staged, target, items)
        _write(staged, target, items)
        if notes:
            files.write_json(staged / _NOTES, notes)
        sums = {str(x.relative_to(staged)): _checksum(x) for x in paths.files_below(staged)}
        files.write_json(staged / _CHECKSUMS, {"crc32": sums})
        if (target / _UPLOADING).exists():
            target.rmtree()
        elif target.exists():
            names = (target.with_name(f"{step}.damaged{n or ''}") for n in itertools.count())
            _move(target, next(name for name in names if not name.exists()))
        if paths.is_remote(target):
            (target / _UPLOADING).write_bytes(b"")
            _copy(staged, target)
            (target / _UPLOADING).unlink()
        elif _beyond_orbax(target):
            _copy(staged, partial := files.partial_beside(target))
            partial.rename(target)
        else:
            staged.rename(target)


def restore(directory: Path, step: int, **like: Any) -> dict[str, Any]:
    """Returns the named items, as NumPy arrays with the structure and shapes of these trees."""
    import orbax.checkpoint as ocp  # Slow to import, and an error message should not wait for it.

    source = directory / str(step)
    verify(directory, step)
    targets = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like)
    with _downloaded(source) as path:  # A bucket that fails is no damage to the checkpoint.
        try:
            with _checkpointer(ocp.StandardCheckpointHandler) as reader:
                restored = {
                    name: reader.restore(path / name, ocp.args.StandardRestore(target))
                    for name, target in targets.items()
                }
        except Exception as error:  # Orbax and tensorstore raise many kinds, even plain Exception.
            raise DamagedError(
                f"Cannot read the checkpoint {source}: it is damaged, or belongs to another model."
            ) from error
    if jax.tree.map(np.shape, restored) != jax.tree.map(np.shape, targets):
        raise InputError(f"The checkpoint {source} does not fit the model in this run's config.")
    return restored


def count_weights(directory: Path) -> int | None:
    """Returns the number of weights in the newest checkpoint, or None if none can be read."""
    import orbax.checkpoint as ocp

    for step in saved_steps(directory)[-1:]:
        # Orbax and tensorstore raise many kinds, even plain Exception.
        with _downloaded(directory / str(step) / "params") as path, contextlib.suppress(Exception):
            shapes = ocp.StandardCheckpointHandler().metadata(path)
            return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(shapes))
    return None


def read_notes(directory: Path, step: int) -> dict[str, Any]:
    """Returns the notes that were saved with a checkpoint, if any."""
    return files.read_if_whole(directory / str(step) / _NOTES) or {}


def restore_newest(directory: Path, **like: Any) -> tuple[int, dict[str, Any]] | None:
    """Returns the newest that can be read, or None if none was saved."""
    damaged: list[DamagedError] = []
    for step in reversed(saved_steps(directory)):
        try:
            restored = restore(directory, step, **like)
        except DamagedError as error:
            damaged.append(error)
            continue
        for fault in damaged:
            say(f"warning: {fault} Using step {step:,} instead. Nothing was deleted.")
        return step, restored
    if damaged:
        raise damaged[0]
    return None


def verify(directory: Path, step: int) -> None:
    """Raises `DamagedError` unless a checkpoint's files match their checksums, if it has any."""
    source = directory / str(step)
    if step not in saved_steps(directory):
        raise DamagedError(f"The checkpoint {source} is missing.")
    if not (source / _CHECKSUMS).exists():
        return
    try:
        sums = files.read_json(source / _CHECKSUMS)["crc32"]
        whole = all(_checksum(source / name) == value for name, value in sums.items())
    except files.NewerFormatError:
        raise
    except (InputError, KeyError, FileNotFoundError):
        whole = False
    if not whole:
        raise DamagedError(f"Cannot read the checkpoint {source}: it is damaged.")


def _require_disk_space(path: Path, target: Path, items: dict[str, Any]) -> None:
    """Raises `OSError` if a checkpoint would not fit.

    Orbax would bury a full disk in tracebacks from its threads.
    """
    size = _OVERHEAD_BYTES + sum(np.asarray(x).nbytes + 512 for x in jax.tree.leaves(items))
    try:
        with tempfile.TemporaryFile(dir=path.parent) as trial:
            if sys.platform == "linux":
                os.posix_fallocate(trial.fileno(), 0, size)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise OSError(error.errno, error.strerror, str(target)) from error


def _write(path: Path, target: Path, items: dict[str, Any]) -> None:
    import orbax.checkpoint as ocp

    arguments = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}

    def handler(multiprocessing_options: Any) -> Any:
        own = ocp.StandardCheckpointHandler(multiprocessing_options=multiprocessing_options)
        registry = ocp.DefaultCheckpointHandlerRegistry()
        for name in items:
            registry.add(name, ocp.args.StandardSave, own)
        options = ocp.CompositeOptions(multiprocessing_options=multiprocessing_options)
        return ocp.CompositeCheckpointHandler(composite_options=options, handler_registry=registry)

    try:
        with _checkpointer(handler) as writer:
            metadata = {"format_version": files.FORMAT_VERSION}
            writer.save(path, ocp.args.Composite(**arguments), custom_metadata=metadata)
    except Exception as error:  # Tensorstore reports a full disk as a ValueError.
        for code in _NO_ROOM:
            if os.strerror(code) in str(error):
                raise OSError(code, os.strerror(code), str(target)) from error
        raise


def _checkpointer(make_handler: Any) -> Any:
    """Returns an orbax checkpointer that waits for no other host."""
    import orbax.checkpoint as ocp

    me = jax.process_index()
    options = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    handler = make_handler(multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)


def _beyond_orbax(path: Path) -> bool:
    """Tells whether orbax cannot use this path.

    Orbax takes a local path under /gs for a bucket too, and refuses it with two slashes.
    """
    return paths.is_remote(path) or os.fspath(paths.absolute(path)).startswith("//")


@contextlib.contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """Gives a local path that does not exist yet, beside the target if orbax can write there."""
    elsewhere = _beyond_orbax(target)
    folder = Path(tempfile.mkdtemp()) if elsewhere else paths.absolute(files.partial_beside(target))
    try:
        paths.make_directory(folder)
        yield folder / target.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _downloaded(source: Path) -> Iterator[Path]:
    if not _beyond_orbax(source):
        yield paths.absolute(source)
        return
    with _staging(source) as staged:
        _copy(source, staged)
        yield staged


def _copy(source: Path, target: Path) -> None:
    for path in paths.files_below(source):
        copy = target / path.relative_to(source)
        with hosts.alone(), paths.open_bytes(path, "rb") as old, files.replacing(copy) as new:
            shutil.copyfileobj(old, new)


def _move(source: Path, target: Path) -> None:
    if paths.is_remote(source):
        _copy(source, target)
        source.rmtree()
    else:
        source.rename(target)


def _checksum(path: Path) -> int:
    total = 0
    with paths.open_bytes(path, "rb") as file:
        while block := file.read(2**22):
            total = zlib.crc32(block, total)
    return total
