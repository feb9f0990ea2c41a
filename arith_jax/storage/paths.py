"""Paths on this machine or in a Cloud Storage bucket, through `etils.epath`."""

import os
import pathlib
from typing import IO, TYPE_CHECKING, Literal, cast

from etils import epath

from arith_jax.errors import InputError, quoted
from arith_jax.types import PathLike

if TYPE_CHECKING:
    from etils.epath.abstract_path import Path as Path
else:
    Path = epath.Path
_BUCKET = "gs://"


def path_of(path: PathLike) -> Path:
    text = os.fspath(path)
    if not text:
        raise InputError("A path is empty.")
    if is_remote(text):
        _prepare_buckets(text)
    elif "://" in text:
        raise InputError(f"{quoted(text)} is a URL. Give a local path, or one under {_BUCKET}.")
    return epath.Path(text).expanduser()


def is_remote(path: PathLike) -> bool:
    return os.fspath(path).startswith(_BUCKET)


def local(path: PathLike) -> pathlib.Path:
    return pathlib.Path(os.fspath(path))


def absolute(path: Path) -> Path:
    return path if is_remote(path) else epath.Path(local(path).resolve())


def open_bytes(path: Path, mode: Literal["rb", "wb"]) -> IO[bytes]:
    return cast(IO[bytes], path.open(mode))


def children(directory: Path) -> list[Path]:
    """Empty if it does not exist. Unlike `glob`, it reads no part of the path as a pattern."""
    return sorted(directory.iterdir()) if directory.is_dir() else []


def files_below(directory: Path) -> list[Path]:
    found = (files_below(child) if child.is_dir() else [child] for child in children(directory))
    return [path for part in found for path in part]


def make_directory(path: Path) -> None:
    """A bucket has no directories to make."""
    if not is_remote(path):
        path.mkdir(parents=True, exist_ok=True)


def _prepare_buckets(text: str) -> None:
    import fsspec

    if set(text) & set("*?[]"):  # Removing one object would remove all that match.
        raise InputError(f"{quoted(text)} holds one of * ? [ ], which a bucket takes as a pattern.")
    try:
        fsspec.get_filesystem_class("gcs")
    except ImportError as error:
        raise InputError(f"{quoted(text)} needs gcsfs: pip install 'arith_jax[gcs]'.") from error
    # Other hosts and processes write there too, so a remembered listing would mislead.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
