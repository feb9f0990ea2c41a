"""Processes that train one run at a time, each on its own cores or accelerator."""

import multiprocessing
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
from tqdm import tqdm

from arith_jax import devices
from arith_jax.config import make_config
from arith_jax.errors import InputError
from arith_jax.train import train_run

T = TypeVar("T")


class Job(NamedTuple):
    config: dict[str, Any]
    workdir: Path
    log: Path


def train_all(
    jobs: Sequence[Job], cache: Path, per_gpu: int
) -> Generator[tuple[Job, str | None], None, None]:
    """Each job as it ends, with the cause if it failed. This process starts no backend."""
    probe = _Worker(devices.Share(None, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}), cache)
    try:
        shares = probe.call(devices.shares, len(jobs), per_gpu)
    finally:
        probe.stop()
    workers = [_Worker(share, cache) for share in shares]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def attempt(job: Job) -> tuple[Job, str | None]:
        worker = idle.get()
        try:
            return job, worker.call(_train, job)
        except BrokenProcessPool:
            worker.stop()
            return job, "Its process died, as happens when memory runs out."
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        for future in as_completed([threads.submit(attempt, job) for job in jobs]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()


class _Worker:
    """A process that serves many runs, so that only the first waits for imports."""

    def __init__(self, share: devices.Share, cache: Path) -> None:
        self._arguments = share, cache
        self._pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._pool is None:
            context = multiprocessing.get_context("spawn")
            lifeline, self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(1, context, _set_up, (*self._arguments, lifeline))
        return self._pool.submit(function, *arguments).result()

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            self._lifeline.close()
            pool.shutdown(cancel_futures=True)


def _set_up(share: devices.Share, cache: Path, lifeline: Any) -> None:
    def end_with_the_sweep() -> None:
        lifeline.poll(None)  # Returns once the parent closes its end, or dies.
        os._exit(0)

    share.take()
    tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore, which `os._exit` would leak.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_sweep, daemon=True).start()
    # Runs that differ in their seed alone compile the same programs.
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def _train(job: Job) -> str | None:
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with job.log.open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    try:
        train_run(make_config(job.config), job.workdir)
    except Exception as error:  # Whatever one run raises, the others go on.
        traceback.print_exc()
        return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    finally:
        sys.stdout.flush()
        jax.clear_caches()
    return None
