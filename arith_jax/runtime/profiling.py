"""`--profile`: one dispatch of each kind. A trace of a whole run would fill the disk."""

import contextlib
import threading
from collections.abc import Iterator

import jax

from arith_jax.errors import InputError
from arith_jax.storage import paths

_wanted: dict[str, paths.Path] = {}
_tracing = threading.Lock()


@contextlib.contextmanager
def profiling(directory: str | None) -> Iterator[None]:
    if directory is not None:
        if paths.is_remote(directory):
            raise InputError("--profile takes a local directory.")
        _wanted.update({kind: paths.path_of(directory) / kind for kind in ("training", "decoding")})
    try:
        yield
    finally:
        _wanted.clear()


@contextlib.contextmanager
def traced(kind: str) -> Iterator[None]:
    """The block must wait for its results."""
    with contextlib.ExitStack() as stack:
        with _tracing:
            if directory := _wanted.pop(kind, None):
                paths.make_directory(directory)
                stack.enter_context(jax.profiler.trace(str(directory)))
        yield
