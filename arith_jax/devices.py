"""The only place that knows about platforms, pmap and cores."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

T = TypeVar("T")
U = TypeVar("U")

_AXIS = "replicas"
_SMALL_BATCH = 8
_LONG_TEXT = 256
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_MOST_CPU_DEVICES = 4  # A batch of 64 then still fills each device's vector registers.


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def local_devices() -> list[jax.Device]:
    """Starts JAX with a CPU device for each core, unless it runs already or the user chose."""
    chosen = jax.config.values["jax_num_cpu_devices"] > 0
    if not chosen and "host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", min(cores(), _MOST_CPU_DEVICES))
    return jax.local_devices()


def on_cpu() -> bool:
    return local_devices()[0].platform == "cpu"


def describe() -> dict[str, Any]:
    first = local_devices()[0]
    return {
        "backend": first.platform,
        "device_kind": first.device_kind,
        "devices": len(local_devices()),
        "cores": cores(),
    }


def lanes() -> int:
    """How many problems one worker decodes side by side."""
    # On a CPU, 13 x 16 stays near the cache. A power of two makes rows collide in it.
    return 208 if on_cpu() else 10_000


def batch_size(problems: int, tokens: int, cache_bytes: int) -> int:
    """As `lanes`, but fewer if each problem has a large cache, or the problems are few."""
    if on_cpu():
        sizes = [n for n in (lanes(), 80, 48) if n * cache_bytes <= 2**23]
        sizes.append(max(1, min(16, 2**28 // max(cache_bytes, 1))))
    else:
        most = max(1, min(lanes(), 2**32 // max(cache_bytes, 1), 2**27 // tokens))
        sizes = [most, *(n for n in (2_048, 256) if n < most)]
    if problems <= _SMALL_BATCH:
        return min(sizes[0], _SMALL_BATCH)
    if tokens < _LONG_TEXT:  # Idle lanes then cost less than compiling for another size.
        return sizes[0]
    return min((n for n in sizes if n * worker_count() >= problems), default=sizes[0])


def most_rounds() -> int:
    """How many batches of `lanes` one dispatch may hold. It bounds the size of a lattice tile."""
    return 500 if on_cpu() else 100


def compile_program(lowered: jax.stages.Lowered, copies: int) -> jax.stages.Compiled:
    """Compiles a program of which `copies` run at once."""
    if not on_cpu():
        return lowered.compile()
    skipped_passes = ["cse_barrier_expander"]  # It removes barriers before they stop any fusion.
    options: dict[str, Any] = {
        # By default the library takes reductions too, and runs ours four times slower.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        "xla_cpu_prefer_vector_width": 512,  # Where the processor has such registers.
    }
    if copies >= cores():
        # Each copy has a core to itself, so splitting its small operations only adds waiting.
        skipped_passes.append("cpu-parallel-task-assigner")
        options["xla_cpu_multi_thread_eigen"] = False
    options["xla_disable_hlo_passes"] = ",".join(skipped_passes)
    return _compile(lowered, options)


def compile_once(function: Callable[..., Any], *arguments: Any) -> jax.stages.Compiled:
    """For a small program that runs so seldom that optimising it would take longer."""
    local_devices()
    return _compile(jax.jit(function).lower(*arguments), {"xla_backend_optimization_level": 0})


def run_once(function: Callable[..., Any], *arguments: Any) -> Any:
    return compile_once(function, *arguments)(*arguments)


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any]) -> jax.stages.Compiled:
    return lowered.compile({key: value for key, value in options.items() if _known(key, value)})


@functools.cache
def _known(option: str, value: Any) -> bool:
    """XLA's options come and go between releases, and ours only affect speed."""
    try:
        jax.jit(lambda: 0).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def replicate(tree: T) -> T:
    count = len(local_devices())
    stacked = jax.tree.map(lambda x: np.broadcast_to(x, (count, *np.shape(x))), tree)
    return jax.pmap(lambda x: x)(stacked)


def unreplicate(tree: T) -> T:
    """One replica, as NumPy arrays."""
    return jax.tree.map(lambda x: x[0, ...], jax.device_get(tree))


def data_parallel(function: Callable[..., Any], *replicated: Any) -> jax.stages.Compiled:
    """Compiles `function` to run on every local device, for arguments like these."""
    return compile_program(jax.pmap(function, _AXIS).lower(*replicated), len(local_devices()))


def own_share(x_B: jax.Array) -> jax.Array:
    """Inside `data_parallel`: this device's part of a global batch, padded with zeros."""
    count = jax.lax.axis_size(_AXIS)
    padded = jax.numpy.pad(x_B, (0, -len(x_B) % count))
    return padded.reshape(count, -1)[jax.lax.axis_index(_AXIS)]


def total(tree: T) -> T:
    """Inside `data_parallel`: the sum over devices."""
    return jax.lax.psum(tree, _AXIS)


class Share(NamedTuple):
    """The part of a machine that one process of a sweep may use."""

    cores: list[int] | None
    environment: dict[str, str]

    def take(self) -> None:
        """Confines this process. Call it before the backend starts."""
        os.environ.update(self.environment)
        if self.cores is not None:
            jax.config.update("jax_num_cpu_devices", min(len(self.cores), _MOST_CPU_DEVICES))
            if hasattr(os, "sched_setaffinity"):
                os.sched_setaffinity(0, self.cores)


def shares(most: int, per_gpu: int = 1) -> list[Share]:
    """Splits the cores or GPUs between at most this many processes. A TPU is not split."""
    if on_cpu():
        own = (
            sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(cores())
        )
        return [Share(part.tolist(), {}) for part in np.array_split(own, min(most, len(own)))]
    if local_devices()[0].platform != "gpu":
        return [Share(None, {})]
    count, visible = len(local_devices()), os.environ.get(_VISIBLE_GPUS)
    names = visible.split(",")[:count] if visible else list(map(str, range(count)))
    parts = np.array_split(names, min(most, count)) * per_gpu
    frugal = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if per_gpu > 1 else {}
    return [Share(None, {_VISIBLE_GPUS: ",".join(part), **frugal}) for part in parts[:most]]


def worker_count() -> int:
    """One for each accelerator, or for each core."""
    return max(cores(), len(local_devices())) if on_cpu() else len(local_devices())


def spread(work: Callable[[T, jax.Device], U], items: Iterable[T]) -> Iterator[U]:
    """`work(item, device)` for each item, on all workers. Results come in order.

    Only a few items are in flight, so memory does not grow with their number.
    """
    devices, workers = local_devices(), worker_count()
    pending: collections.deque[Future[U]] = collections.deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for index, item in enumerate(items):
            pending.append(pool.submit(work, item, devices[index % len(devices)]))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
