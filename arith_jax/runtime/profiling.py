"""`--profile`: one dispatch of each kind. A trace of a whole run would fill the disk."""

import contextlib
import pathlib
import threading
from collections.abc import Iterator

import jax

_wanted: dict[str, pathlib.Path] = {}
_tracing = threading.Lock()


@contextlib.contextmanager
def profiling(directory: pathlib.Path | None) -> Iterator[None]:
    if directory is not None:
        _wanted.update({kind: directory / kind for kind in ("training", "decoding")})
    try:
        yield
    finally:
        _wanted.clear()


@contextlib.contextmanager
def traced(kind: str) -> Iterator[bool]:
    """Tells whether the block is traced. If so, it must wait for its results."""
    with contextlib.ExitStack() as stack:
        with _tracing:
            if directory := _wanted.pop(kind, None):
                directory.mkdir(parents=True, exist_ok=True)
                stack.enter_context(jax.profiler.trace(str(directory)))
        yield directory is not None
