"""Starts JAX, and says what it found."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax

from arith_jax.errors import InputError
from arith_jax.runtime import hosts
from arith_jax.runtime.compile_cache import use_cache
from arith_jax.runtime.tuning import MAX_CPU_DEVICES, PLATFORMS, Platform

T = TypeVar("T")
PLAIN = "ARITH_JAX_PLAIN"
"""The environment variable that turns the fast paths off."""
before_compiling: list[Callable[[], None]] = []
"""Each is called once. By then the input has been checked."""
_plainly = contextvars.ContextVar("plainly", default=False)
_pretended: list[jax.Device] = []


def allowed_cores() -> list[int]:
    """Returns the cores on which the system lets this process run."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cores() -> int:
    """Returns how many cores to use. Slurm may give a job fewer than it lets the job run on."""
    given = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(len(allowed_cores()), int(given)) if given.isdecimal() else len(allowed_cores())


@functools.cache
def configure() -> None:
    """Asks JAX for a CPU device for each core and a compilation cache, unless the user chose."""
    chosen = jax.config.values["jax_num_cpu_devices"] > 0
    if not chosen and "host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):  # JAX runs already.
            jax.config.update("jax_num_cpu_devices", min(cores(), MAX_CPU_DEVICES))
    if not jax.config.values["jax_compilation_cache_dir"]:
        with contextlib.suppress(OSError, RuntimeError):  # There is no home to write to.
            use_cache()


@contextlib.contextmanager
def pretending(devices: Sequence[jax.Device]) -> Iterator[None]:
    """Builds programs for these devices, which need not exist, while the block runs."""
    _pretended[:] = devices
    try:
        yield
    finally:
        _pretended.clear()


def is_pretending() -> bool:
    """Tells whether programs are being built for devices that need not exist."""
    return bool(_pretended)


def local_devices() -> list[jax.Device]:
    return _pretended or _started()


@functools.cache
def _started() -> list[jax.Device]:
    configure()
    try:
        return jax.local_devices()
    except RuntimeError as error:
        raise InputError(f"JAX cannot start: {' '.join(str(error).split())}") from error


def all_devices() -> list[jax.Device]:
    """Returns the devices of every host."""
    local_devices()
    return _pretended or jax.devices()


def platform() -> str:
    """Returns cpu, gpu or tpu."""
    return local_devices()[0].platform


def runs_plainly() -> bool:
    """Tells whether the user has asked for the plain equations in place of the fast paths."""
    return _plainly.get() or os.environ.get(PLAIN, "0") not in ("", "0")


@contextlib.contextmanager
def plainly() -> Iterator[None]:
    """Makes this thread trace the plain equations while the block runs."""
    token = _plainly.set(True)
    try:
        yield
    finally:
        _plainly.reset(token)


def wants() -> Platform:
    """Returns what this platform wants of a program."""
    return PLATFORMS[platform()]


def cpu_barrier(x: T) -> T:
    """Makes a CPU compute `x` once and store it. Accelerators are faster when XLA may fuse."""
    return jax.lax.optimization_barrier(x) if wants().arranges_programs else x


def describe() -> dict[str, Any]:
    return {
        "backend": platform(),
        "device_kind": local_devices()[0].device_kind,
        "devices": len(local_devices()),
        "cores": cores(),
        "hosts": hosts.count(),
    }


def require_platform(wanted: str | None) -> dict[str, Any]:
    """Gives `describe()`."""
    if wanted is not None and platform() != {"cuda": "gpu"}.get(wanted, wanted):
        extra = {"tpu": "tpu", "gpu": "cuda", "cuda": "cuda"}.get(wanted)
        remedy = f"Install arith_jax[{extra}], and check" if extra else "Set"
        raise InputError(
            f"--require_platform is {wanted}, but JAX got {platform()}. {remedy} JAX_PLATFORMS."
        )
    return describe()


def in_words(described: dict[str, Any]) -> str:
    text = "platform {backend}: {devices} x {device_kind}".format(**described)
    return text + (f" on each of {described['hosts']} hosts" if described["hosts"] > 1 else "")
