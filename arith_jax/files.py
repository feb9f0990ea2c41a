"""Writing files so that an interruption leaves the old content or the new, never a part."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from arith_jax.errors import InputError, quoted

FORMAT_VERSION = 1
"""Of everything in a run directory. docs/run-directory.md describes it."""

PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"


def local_path(path: PathLike) -> Path:
    text = os.fspath(path)
    if not text:
        raise InputError("A path is empty.")
    if "://" in text:
        raise InputError(f"{quoted(text)} is a URL; only local paths are supported.")
    return Path(text).expanduser()


def require_vacant(path: Path, kind: str) -> None:
    """For a directory that is not yet a run, sweep or report, and is to become one."""
    empty = path.is_dir() and all(entry.suffix == PARTIAL_SUFFIX for entry in path.iterdir())
    if path.exists() and not empty:
        raise InputError(f"{path} is neither a {kind} nor an empty directory. Choose another.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once the block ends without an error."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: dict[str, Any]) -> None:
    versioned = {"format_version": FORMAT_VERSION, **content}
    with replacing(path) as file:
        file.write(json.dumps(versioned, indent=2).encode() + b"\n")


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """`np.savez_compressed` at the fastest level. The default one slows a noisy model's lattice."""
    versioned = {"format_version": np.array(FORMAT_VERSION), **arrays}
    with replacing(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in versioned.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = int(content.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or was not written by arith_jax.") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade arith_jax."
        )
    return content
