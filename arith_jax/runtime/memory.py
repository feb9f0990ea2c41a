"""Refuses work that cannot fit in memory, before it starts."""

import contextlib
import math
import os
import pathlib

from arith_jax.errors import InputError
from arith_jax.runtime import backend

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def host_bytes() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(pathlib.Path(path).read_text()))
    return min(limits)


def device_bytes() -> float:
    """Returns the memory of one device. The devices of a CPU all share the host's."""
    if backend.is_pretending():
        return math.inf  # The compiler reports what each program needs.
    stats = None if backend.wants().devices_are_cores else backend.local_devices()[0].memory_stats()
    return (stats or {}).get("bytes_limit") or host_bytes()


def require_enough(work: str, needed: float, present: float, remedy: str) -> None:
    """Refuses work that cannot fit in memory.

    `needed` is a lower bound, so that nothing is refused that would have fitted.
    """
    if needed > present:
        raise InputError(
            f"{work} needs at least {needed / 1e9:,.1f} GB of memory, and there are "
            f"{present / 1e9:,.1f} GB. {remedy}."
        )
