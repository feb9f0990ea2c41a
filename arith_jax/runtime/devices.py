"""Compiles programs, and spreads independent batches over the devices."""

import collections
import functools
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax

from arith_jax.runtime import backend
from arith_jax.runtime.backend import cores, local_devices

T = TypeVar("T")
U = TypeVar("U")
_UNOPTIMIZED = {"xla_backend_optimization_level": 0}
dropped_options: set[str] = set()
"""Our options that this release of XLA does not know. One of them guards against wrong sums."""


class Program(NamedTuple):
    """A jitted function, and arguments or the shapes of some, for which it can be compiled."""

    function: Any
    arguments: Sequence[Any]
    is_light: bool = False
    """Whether it does so little work that optimising it would take longer than running it."""

    def lower(self) -> jax.stages.Lowered:
        return self.function.lower(*self.arguments)


def compile_program(program: Program, copies: int) -> Callable[..., Any]:
    """Compiles a program of which `copies` run at once."""
    return start_compiling(program, copies).result()


def start_compiling(program: Program, copies: int) -> Future[Callable[..., Any]]:
    """Traces a program now, and compiles it on another thread while the caller goes on."""
    _announce()
    thread = ThreadPoolExecutor(1)
    try:
        if any(jax.config.values[f"jax_{x}"] for x in ("debug_nans", "debug_infs", "disable_jit")):
            return thread.submit(lambda: program.function)  # JAX runs it one operation at a time.
        options = _cpu_options(copies) | (_UNOPTIMIZED if program.is_light else {})
        return thread.submit(
            _compile, program.lower(), options if backend.wants().devices_are_cores else {}
        )
    finally:
        thread.shutdown(wait=False)


def _cpu_options(copies: int) -> dict[str, Any]:
    skipped_passes = ["cse_barrier_expander"]  # It removes barriers before they stop any fusion.
    options: dict[str, Any] = {
        "xla_cpu_prefer_vector_width": 512,  # Where the processor has such registers.
    }
    if copies >= cores():
        # Each copy has a core to itself, so splitting its small operations only adds waiting.
        skipped_passes.append("cpu-parallel-task-assigner")
        options["xla_cpu_multi_thread_eigen"] = False
    return options | {"xla_disable_hlo_passes": ",".join(skipped_passes)}


def compile_once(function: Callable[..., Any], *arguments: Any) -> jax.stages.Compiled:
    """Compiles a small program without optimising it, since it runs so seldom."""
    local_devices()
    _announce()
    return _compile(jax.jit(function).lower(*arguments), _UNOPTIMIZED)


def run_once(function: Callable[..., Any], *arguments: Any) -> Any:
    return compile_once(function, *arguments)(*arguments)


def _announce() -> None:
    while backend.before_compiling:
        backend.before_compiling.pop()()


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any]) -> jax.stages.Compiled:
    if local_devices()[0].platform == "cpu":
        # By default XLA hands reductions to a library too. That runs ours four times slower, and
        # on a Xeon with jaxlib 0.10.2 it gave wrong sums for a batch of 10,016.
        options = options | {
            "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
        }
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError:
        known = {key: value for key, value in options.items() if _known(key, value)}
        if known == options:
            raise
        dropped_options.update(options.keys() - known)
        return lowered.compile(known)


@functools.cache
def _known(option: str, value: Any) -> bool:
    """Tells whether this release of XLA knows an option."""
    try:
        jax.jit(lambda: 0).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def decoding_devices() -> list[jax.Device]:
    """Returns the devices that `spread` uses. A CPU's cores share one, and so one compilation."""
    return local_devices()[:1] if backend.wants().devices_are_cores else local_devices()


def worker_count() -> int:
    """Returns the number of workers: one for each accelerator, or for each core."""
    return (
        max(cores(), len(local_devices()))
        if backend.wants().devices_are_cores
        else len(local_devices())
    )


def spread(work: Callable[[T, jax.Device], U], items: Iterable[T]) -> Generator[U, None, None]:
    """Calls `work(item, device)` for each item, on all workers, and yields the results in order.

    Only a few items are in flight, so memory does not grow with their number.
    """
    devices = decoding_devices()
    workers = worker_count() * backend.wants().batches_in_flight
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
