"""Keeps two commands from writing one directory, and checks that all hosts see the same one."""

import contextlib
import errno
import fcntl
import threading
import time
import uuid
from collections.abc import Iterator

import filelock

from arith_jax.errors import InputError
from arith_jax.runtime import hosts
from arith_jax.storage import files, paths
from arith_jax.storage.paths import Path

_PATIENCE_SECONDS = 1.0
_BEAT_SECONDS = 3.0
_MISSED_BEATS = 4
_VISIBLE_WITHIN_SECONDS = 5


class InUseError(InputError):
    """Another command holds a directory's lock."""


@contextlib.contextmanager
def writing(directory: Path) -> Iterator[None]:
    """Locks a directory while the block runs. The first host holds the lock for all."""
    with contextlib.ExitStack() as stack:
        hosts.on_lead(lambda: stack.enter_context(_held(directory / files.LOCK)))
        yield


def require_shared(directory: Path) -> None:
    """Checks that all hosts see this directory.

    The first host leaves a file there, and the others look for it.
    """
    if hosts.count() == 1:
        return

    def leave() -> str:
        probe = files.partial_beside(directory / "probe")
        files.write_bytes(probe, b"")
        return probe.name

    probe = directory / hosts.on_lead(leave)
    deadline = time.monotonic() + _VISIBLE_WITHIN_SECONDS
    while not probe.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    seen = hosts.gather(probe.exists())
    hosts.on_lead(probe.unlink)
    if not all(seen):
        raise InputError(
            f"Host {seen.index(False)} does not see what host 0 writes to its work directory. "
            "All hosts must share it: use a gs:// path or a network file system."
        )


def _in_use(path: Path) -> InUseError:
    return InUseError(
        f"Another command is writing to {path.parent}. Wait for it, stop it, or choose another "
        "work directory."
    )


def _held(path: Path) -> contextlib.AbstractContextManager[None]:
    """Holds a lock where the file system has them, and else a lease, as in a bucket."""
    if paths.is_remote(path):
        return _lease(path)
    paths.make_directory(path.parent)
    with paths.local(path).open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                return _lease(path)
    return _lock(path)


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[None]:
    """Holds a file's lock. The system releases it when its process dies."""
    try:
        held = filelock.FileLock(path).acquire(_PATIENCE_SECONDS)
    except filelock.Timeout as error:
        raise _in_use(path) from error
    with held:
        yield


@contextlib.contextmanager
def _lease(path: Path) -> Iterator[None]:
    """Holds a lease.

    A bucket has no locks, nor have some clusters' file systems. So the holder keeps changing a
    file, and a file that rests was left by a dead process.
    """

    def read() -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return path.read_bytes()
        return None

    first = read()
    for _ in range(_MISSED_BEATS if first else 0):
        time.sleep(_BEAT_SECONDS)
        if read() not in (first, None):
            raise _in_use(path)
    mine, released = uuid.uuid4().hex.encode(), threading.Event()
    path.write_bytes(mine)
    time.sleep(_BEAT_SECONDS / 3)  # Of two that start together, the later write wins.
    if read() != mine:
        raise _in_use(path)

    def beat() -> None:
        """Renews the lease.

        Each content starts with `mine`, so a write whose reply was lost still counts as ours.
        """
        while not released.wait(_BEAT_SECONDS):
            with contextlib.suppress(Exception):  # A bucket's faults are of many types, and pass.
                if not (read() or mine).startswith(mine):
                    files.lost_leases.add(path.parent)
                    return
                path.write_bytes(mine + uuid.uuid4().hex.encode())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        if path.parent not in files.lost_leases:
            with contextlib.suppress(Exception):  # A lease that rests is taken for dead.
                path.unlink(missing_ok=True)
        files.lost_leases.discard(path.parent)
