"""Paths on this machine or in a Cloud Storage bucket, through `etils.epath`."""

import os
import pathlib
import re
from typing import IO, TYPE_CHECKING, Literal, cast

from etils import epath

from arith_jax.errors import InputError, quoted
from arith_jax.storage.bucket_path import BucketPath
from arith_jax.types import PathLike

if TYPE_CHECKING:
    from etils.epath.abstract_path import Path as Path
else:
    Path = epath.Path
_BUCKET = "gs://"
_TAKEN_FOR_A_BUCKET = re.compile(r"/(gs|s3|az|hf)(/|$)")
_BUCKET_FAULTS = "HttpError", "ChecksumError", "ClientError", "GoogleAuthError"


def path_of(path: PathLike) -> Path:
    text = os.fspath(path)
    if not text:
        raise InputError("A path is empty.")
    if is_remote(text):
        _prepare_buckets(text)
    elif "://" in text:
        raise InputError(f"{quoted(text)} is a URL. Give a local path, or one under {_BUCKET}.")
    return as_path(os.path.expanduser(text))


def as_path(path: PathLike) -> Path:
    """Returns a local path or a bucket's.

    epath would take the local /gs/x for gs://x. With two slashes, it is the same local file.
    """
    text = os.fspath(path)
    if is_remote(text):
        return BucketPath(text)
    return epath.Path("/" * bool(_TAKEN_FOR_A_BUCKET.match(os.path.normpath(text))) + text)


def is_bucket_fault(error: BaseException) -> bool:
    """Tells whether an error is from gcsfs or a library below it. Those are no `OSError`."""
    return any(kind.__name__ in _BUCKET_FAULTS for kind in type(error).__mro__)


def upload(file: PathLike, target: Path) -> None:
    """Uploads a file.

    Unlike an open object, which is committed as it stands, this appears whole or not at all.
    """
    import fsspec

    fsspec.filesystem("gcs").put_file(os.fspath(file), os.fspath(target).removeprefix(_BUCKET))


def is_remote(path: PathLike) -> bool:
    return os.fspath(path).startswith(_BUCKET)


def local(path: PathLike) -> pathlib.Path:
    return pathlib.Path(os.fspath(path))


def absolute(path: Path) -> Path:
    return path if is_remote(path) else as_path(local(path).resolve())


def open_bytes(path: Path, mode: Literal["rb", "wb"]) -> IO[bytes]:
    return cast(IO[bytes], path.open(mode))


def children(directory: Path) -> list[Path]:
    """Lists a directory, if it exists. Unlike `glob`, it reads no part of the path as a pattern."""
    found = sorted(directory.iterdir()) if directory.is_dir() else []
    # The Cloud Console marks an empty folder with an object, which is listed as the folder itself.
    return [x for x in found if x != directory and (x.name != directory.name or x.exists())]


def files_below(directory: Path) -> list[Path]:
    found = (files_below(child) if child.is_dir() else [child] for child in children(directory))
    return [path for part in found for path in part]


def make_directory(path: Path) -> None:
    """Makes a directory and its parents, except in a bucket, which has none."""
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
