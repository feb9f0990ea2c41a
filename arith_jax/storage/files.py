"""Writing files so that an interruption leaves the old content or the new, never a part.

Of several hosts, only the first writes. The others go through the same steps, into nothing.
"""

import contextlib
import io
import json
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np

from arith_jax.errors import InputError
from arith_jax.runtime import hosts
from arith_jax.runtime.progress import say
from arith_jax.storage import paths
from arith_jax.types import PathLike

FORMAT_VERSION = 1
"""Of everything in a run directory. docs/run-directory.md describes it."""

PARTIAL_SUFFIX = ".partial"
LOCK = ".lock"
lost_leases: set[paths.Path] = set()
"""Directories under a lease that another command has taken over."""


def require_vacant(path: paths.Path, kind: str, *allowed: str) -> None:
    """Raises `InputError` unless a directory is empty, and so may become a run, sweep or report.

    Files with the `allowed` names do not count.
    """
    names = LOCK, *allowed
    used = any(x.suffix != PARTIAL_SUFFIX and x.name not in names for x in paths.children(path))
    if used or (path.is_file() and not path.is_dir()):
        raise InputError(f"{path} is neither a {kind} nor an empty directory. Choose another.")


def writable(target: PathLike, suffix: str) -> paths.Path:
    """Finds a bad path before the work, not after."""
    path = paths.path_of(target)
    if path.suffix != suffix or path.is_dir():
        raise InputError(f"Cannot save to {path}: name a {suffix} file.")
    if not paths.is_remote(path) and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot save to {path}: {path.parent} is not a writable directory.")
    return path


def partial_beside(path: paths.Path) -> paths.Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")


@contextlib.contextmanager
def replacing(target: PathLike) -> Iterator[IO[bytes]]:
    """Opens a file that takes the place of `target` once the block ends without an error."""
    path = paths.as_path(target)
    with _naming(path):
        if not hosts.leads() or paths.is_remote(path):
            with tempfile.NamedTemporaryFile() as file:
                yield file
                if hosts.leads():
                    file.flush()
                    _require_held(path)
                    paths.upload(file.name, path)
            return
        paths.make_directory(path.parent)
        partial = paths.local(partial_beside(path))
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _require_held(path: paths.Path) -> None:
    if lost := lost_leases.intersection(path.parents):
        raise InputError(
            f"Another command took over {lost.pop()} while its storage was out of reach."
        )


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def append(path: paths.Path, content: bytes) -> None:
    """Appends to a file. An interruption may leave a part of `content`."""
    if not hosts.leads():
        return
    if paths.is_remote(path):
        write_bytes(path, (path.read_bytes() if path.exists() else b"") + content)
    else:
        with _naming(path), paths.local(path).open("ab") as file:
            file.write(content)


def write_json(path: PathLike, content: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the content as it will read back."""
    versioned = {"format_version": FORMAT_VERSION, **content}
    write_bytes(path, json.dumps(versioned, indent=2).encode() + b"\n")
    return json.loads(json.dumps(content))


def write_arrays(path: PathLike, arrays: Mapping[str, np.ndarray], compress: bool = True) -> None:
    """Writes an `.npz` file. It compresses at the fastest level, which `np.savez` cannot."""
    versioned = {"format_version": np.array(FORMAT_VERSION), **arrays}
    method = ZIP_DEFLATED if compress else ZIP_STORED
    with replacing(path) as file, ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, array in versioned.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


def read_arrays(path: PathLike) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(paths.as_path(path).read_bytes()), allow_pickle=False) as stored:
        return dict(stored)


def read_json(path: PathLike) -> dict[str, Any]:
    try:
        content = json.loads(paths.as_path(path).read_bytes())
        version = int(content.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or was not written by arith_jax.") from error
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade arith_jax."
        )
    return content


def read_if_whole(path: paths.Path) -> dict[str, Any] | None:
    """Reads a result that can be computed again. Returns None if it is missing or damaged."""
    try:
        return read_json(path) if path.exists() else None
    except NewerFormatError:
        raise
    except InputError as error:
        say(f"warning: {error} It is passed over.")
        return None


class NewerFormatError(InputError):
    """A later release wrote the file, so it must not be treated as damaged."""


@contextlib.contextmanager
def _naming(path: paths.Path) -> Iterator[None]:
    """Adds the file's name to an `OSError`, which a failed `write` leaves out."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise
