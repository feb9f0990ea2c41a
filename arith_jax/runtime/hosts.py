"""Several processes that run one command together, on `jax.distributed`.

All take the same steps in the same order. They meet in `gather`, so each must make the same calls.
"""

import contextlib
import contextvars
import io
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from arith_jax.errors import InputError

T = TypeVar("T")
_ALONE = contextvars.ContextVar("alone", default=False)
_LOOPBACK = "127.0.0.1:", "localhost:", "[::1]:"


def join(coordinator: str | None, hosts: int | None, host_id: int | None) -> None:
    """Joins the other hosts.

    With no arguments, JAX finds the others, as it can on a TPU slice or under Slurm.
    """
    import jax

    options: dict[str, Any] = {}
    if (coordinator, hosts, host_id) != (None, None, None):
        if not coordinator or hosts is None or host_id is None:
            raise InputError("Give all of --coordinator, --hosts and --host_id, or none of them.")
        if not 0 <= host_id < hosts:
            raise InputError(f"--host_id must be from 0 to {hosts - 1}, not {host_id}.")
        if not coordinator.rpartition(":")[2].isdecimal() or ":" not in coordinator:
            raise InputError("--coordinator takes ADDRESS:PORT, such as 10.0.0.2:8476.")
        options["cluster_detection_method"] = "deactivate"
        if coordinator.startswith(_LOOPBACK):  # By default it listens on every interface.
            options["coordinator_bind_address"] = coordinator
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(coordinator, hosts, host_id, **options)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the other hosts: {' '.join(str(error).split())} Name them with "
            "--coordinator, --hosts and --host_id."
        ) from error


def joined() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def count() -> int:
    return sys.modules["jax"].process_count() if joined() and not _ALONE.get() else 1


def index() -> int:
    return sys.modules["jax"].process_index() if count() > 1 else 0


def leads() -> bool:
    return index() == 0


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Lets this thread act as the only host, which does all the work, while the block runs."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


def own(items: Sequence[T]) -> Sequence[T]:
    return items[index() :: count()]


def gather(value: Any) -> list[Any]:
    """Returns each host's value, which JSON must be able to hold."""
    return [value] if count() == 1 else list(map(json.loads, _exchange(json.dumps(value).encode())))


def gather_arrays(arrays: Sequence[np.ndarray]) -> list[Sequence[np.ndarray]]:
    if count() == 1:
        return [arrays]
    packed = io.BytesIO()
    np.savez(packed, *arrays)
    return [list(np.load(io.BytesIO(x)).values()) for x in _exchange(packed.getvalue())]


def on_lead(work: Callable[[], T]) -> T:
    """Does the work on the first host. All get its result, or its error."""
    if count() == 1:
        return work()
    outcome: dict[str, Any] = {}
    if leads():
        try:
            with alone():
                outcome["result"] = work()
        except (InputError, OSError) as error:
            outcome["error"] = str(error)
    outcome = gather(outcome)[0]
    if "error" in outcome:
        raise InputError(outcome["error"])
    return outcome["result"]


def require_same(what: str, value: Any) -> None:
    values = gather(value)
    if differing := [host for host, theirs in enumerate(values) if theirs != values[0]]:
        raise InputError(f"Host {differing[0]} differs from host 0 in its {what}.")


def _exchange(content: bytes) -> list[bytes]:
    from jax.experimental.multihost_utils import process_allgather

    sizes = process_allgather(np.int32(len(content))).tolist()
    room = max(1 << max(sizes).bit_length(), 1_024)  # Each new size is compiled.
    rows = process_allgather(np.frombuffer(content.ljust(room), np.uint8))
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]
