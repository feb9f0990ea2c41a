"""Compiles programs, and is the only place that spreads work over devices."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from arith_jax.runtime import backend, tuning
from arith_jax.runtime.backend import cores, local_devices, on_cpu

T = TypeVar("T")
U = TypeVar("U")

_AXIS = "replicas"


def compile_program(lowered: jax.stages.Lowered, copies: int) -> jax.stages.Compiled:
    """Compiles a program of which `copies` run at once."""
    if not on_cpu():
        return _compile(lowered, {})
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
    while backend.before_compiling:
        backend.before_compiling.pop()()
    return lowered.compile({key: value for key, value in options.items() if _known(key, value)})


@functools.cache
def _known(option: str, value: Any) -> bool:
    """XLA's options come and go between releases, and ours only affect speed."""
    try:
        jax.jit(lambda: 0).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _everywhere(pretrained: bool) -> jax.NamedSharding:
    """The devices of a CPU share its memory. Each would repeat the optimiser's work on a
    pretrained model's many weights, so for those a host has one replica, on all its cores."""
    chosen = jax.devices()[:: len(local_devices())] if on_cpu() and pretrained else jax.devices()
    return jax.NamedSharding(jax.sharding.Mesh(chosen, _AXIS), jax.P())


def replicate(tree: T, pretrained: bool = False) -> T:
    """Every host gives the same values."""
    put = functools.partial(jax.make_array_from_process_local_data, _everywhere(pretrained))
    return jax.tree.map(lambda x: put(np.asarray(x), np.shape(x)), tree)


def unreplicate(tree: T) -> T:
    """One replica, as NumPy arrays."""
    return jax.tree.map(lambda x: np.asarray(x.addressable_data(0)), tree)


def data_parallel(
    function: Callable[..., Any], *replicated: Any, pretrained: bool = False
) -> jax.stages.Compiled:
    """Compiles `function` to run on every replica, for arguments like these."""
    copies = len(_everywhere(pretrained).addressable_devices)
    return compile_program(on_every_device(function, pretrained).lower(*replicated), copies)


def on_every_device(function: Callable[..., Any], pretrained: bool = False) -> Any:
    """What `pmap` does, in the form that can be compiled ahead of time for several hosts.

    With `pretrained`, the first argument gives its memory to the result.
    """
    mesh, whole = _everywhere(pretrained).mesh, jax.P()
    mapped = jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    return jax.jit(mapped, donate_argnums=(0,) * pretrained)


def own_share(x_B: jax.Array) -> jax.Array:
    """Inside `data_parallel`: this device's part of a global batch, padded with zeros."""
    count = jax.lax.axis_size(_AXIS)
    padded = jax.numpy.pad(x_B, (0, -len(x_B) % count))
    return padded.reshape(count, -1)[jax.lax.axis_index(_AXIS)]


def total(tree: T) -> T:
    """Inside `data_parallel`: the sum over devices."""
    return jax.lax.psum(tree, _AXIS) if jax.lax.axis_size(_AXIS) > 1 else tree


def worker_count() -> int:
    """One for each accelerator, or for each core."""
    return max(cores(), len(local_devices())) if on_cpu() else len(local_devices())


def spread(work: Callable[[T, jax.Device], U], items: Iterable[T]) -> Iterator[U]:
    """`work(item, device)` for each item, on all workers. Results come in order.

    Only a few items are in flight, so memory does not grow with their number.
    """
    devices, workers = (
        local_devices(),
        worker_count() * (1 if on_cpu() else tuning.BATCHES_IN_FLIGHT),
    )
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
