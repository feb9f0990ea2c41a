"""Processes that train one run at a time, each on its own cores or accelerator."""

import contextlib
import multiprocessing
import os
import queue
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple, TypeVar

import jax
from tqdm import tqdm

from arith_jax.config.schema import make_config
from arith_jax.errors import InputError
from arith_jax.runtime import backend, interrupts
from arith_jax.storage import files, paths
from arith_jax.sweep.shares import Share, shares
from arith_jax.training.train import train_run

T = TypeVar("T")


class Job(NamedTuple):
    """A run, as plain values that can be sent to a worker process."""

    config: dict[str, Any]
    workdir: str
    log: str


def probe(runs: int, per_gpu: int, platform: str | None) -> tuple[list[Share], dict[str, Any]]:
    """Another process looks at the machine, since this one must leave accelerators free."""
    with apart() as worker:
        described = worker.call(backend.require_platform, platform)
        return worker.call(shares, runs, per_gpu), described


@contextlib.contextmanager
def apart() -> Iterator["Worker"]:
    worker = Worker(Share(None, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}))
    try:
        yield worker
    finally:
        worker.stop()


def train_all(
    jobs: Sequence[Job], parts: Sequence[Share]
) -> Generator[tuple[Job, str | None], None, None]:
    """Each job as it ends, with the cause if it failed."""
    workers = list(map(Worker, parts))
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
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
            worker.ask_to_save()
        for worker in workers:
            worker.stop()


class Worker:
    """A process that serves many runs, so that only the first waits for imports."""

    def __init__(self, share: Share) -> None:
        self._share = share
        self._pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._pool is None:
            context = multiprocessing.get_context("spawn")
            lifeline, self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(1, context, _set_up, (self._share, lifeline))
        return self._pool.submit(function, *arguments).result()

    def ask_to_save(self) -> None:
        if self._pool is not None:
            with contextlib.suppress(OSError):
                self._lifeline.send_bytes(b"save")

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            self._lifeline.close()
            pool.shutdown(cancel_futures=True)


def _set_up(share: Share, lifeline: Any) -> None:
    def end_with_the_sweep() -> None:
        with contextlib.suppress(EOFError):  # The parent has closed its end, or died.
            lifeline.recv_bytes()
            interrupts.wait_until_saved()
        os._exit(0)

    share.take()
    tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore, which `os._exit` would leak.
    for number in interrupts.SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=end_with_the_sweep, daemon=True).start()


def _train(job: Job) -> str | None:
    with _logging_to(paths.path_of(job.log)):
        try:
            train_run(make_config(job.config), job.workdir)
        except Exception as error:  # Whatever one run raises, the others go on.
            traceback.print_exc()
            known = isinstance(error, InputError)
            return str(error) if known else f"{type(error).__name__}: {error}"
        finally:
            jax.clear_caches()
    return None


@contextlib.contextmanager
def _logging_to(path: paths.Path) -> Iterator[None]:
    """A bucket gets the log when the run ends."""
    paths.make_directory(path.parent)
    remote = paths.is_remote(path)
    with tempfile.TemporaryFile() if remote else paths.local(path).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        yield
        sys.stdout.flush()
        if remote:
            log.seek(0)
            files.append(path, log.read())
