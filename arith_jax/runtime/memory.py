"""Fits work into memory: it sizes batches, and refuses what cannot fit before it starts."""

import contextlib
import math
import os
import pathlib

from arith_jax.errors import InputError
from arith_jax.runtime import backend, tuning
from arith_jax.runtime.devices import worker_count

_OWN_GROUPS, _CGROUPS = pathlib.Path("/proc/self/cgroup"), pathlib.Path("/sys/fs/cgroup")


def host_bytes() -> int:
    """Returns the machine's memory, or less if a container or a cluster's job has a limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controllers, own in (line.split(":", 2) for line in lines):
        # Version 2 of cgroups names no controller. The limit may be set on any parent group.
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = pathlib.PurePath(own.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int((_CGROUPS / controllers / folder / name).read_text()))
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


def batch_size(problems: int, tokens: int, bytes_each: int) -> int:
    """Returns the platform's batch, or less if the problems are large or few."""
    tuned, workers = backend.wants(), worker_count()
    if not backend.wants().works_in_cache:
        fitting = max(1, min(tuned.max_bytes // max(bytes_each, 1), 2**27 // tokens))
        enough = (n for n in tuned.smaller_batches if n * workers >= problems)
        return min(tuned.batch, fitting, *enough)
    sizes = [tuned.batch, *tuned.smaller_batches]
    sizes = [n for n in sizes if n * bytes_each <= tuning.CPU_CACHE_BYTES]
    uncached = tuning.CPU_UNCACHED_BYTES // max(bytes_each, 1)
    sizes.append(max(1, min(tuning.CPU_UNCACHED_BATCH, uncached)))
    if problems <= tuning.SMALLEST_BATCH:
        return min(sizes[0], tuning.SMALLEST_BATCH)
    if tokens < tuning.LONG_TEXT:
        return sizes[0]
    if sizes[0] == tuned.batch < problems:
        choices = tuned.batch, tuning.CPU_SECOND_BATCH
        return min(choices, key=lambda n: -(-problems // (n * workers)) * n)
    return min((n for n in sizes if n * workers >= problems), default=sizes[0])


def prefix_count(siblings: int, bytes_each: int) -> int:
    """Returns how many sets of siblings an accelerator decodes side by side on the lattice."""
    tuned = backend.wants()
    wanted = tuned.batch * max(1, round(tuned.pairs_at_once / (tuned.batch * siblings)))
    fitting = tuned.max_bytes // (bytes_each * siblings)
    return max(1, min(wanted, fitting - fitting % 128 or fitting))


def pretrained_batch_size(problems: int, bytes_each: int) -> int:
    """Returns the largest batch that memory allows, evened out between the workers."""
    tuned, workers, least = backend.wants(), worker_count(), tuning.SMALLEST_BATCH
    most = max(1, min(tuned.pretrained_batch, tuned.max_bytes // max(bytes_each, 1)))
    rounds = -(-problems // (most * workers))
    even = -(-problems // (rounds * workers))
    return even if even < least else even + -even % least
