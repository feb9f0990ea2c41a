"""Processes that train one job at a time, each on its own cores or accelerator."""

import contextlib
import multiprocessing
import os
import queue
import signal
import sys
import tempfile
import threading
import traceback
import types
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple, TypeVar

import jax
from tqdm import tqdm

from arith_jax.config.schema import make_config
from arith_jax.errors import InputError, cause_of
from arith_jax.runtime import interrupts
from arith_jax.storage import files, locks, paths
from arith_jax.storage.rundir import RunDirectory
from arith_jax.sweep.shares import Share
from arith_jax.training.programs import KeptPrograms
from arith_jax.training.train import train_group

T = TypeVar("T")
_starting = threading.Lock()
_kept = KeptPrograms()
"""In a worker, the programs of its last job, which the next one uses if its shape is the same."""


class Job(NamedTuple):
    """Runs that train together, as plain values that can be sent to a worker process."""

    configs: dict[str, dict[str, Any]]
    """By work directory."""


@contextlib.contextmanager
def in_subprocess() -> Iterator["Worker"]:
    worker = Worker(Share(None, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}))
    try:
        yield worker
    finally:
        worker.stop()


def train_all(
    jobs: Sequence[Job], parts: Sequence[Share]
) -> Generator[tuple[Job, dict[str, str]], None, None]:
    """Trains the jobs, and yields each as it ends, with the cause for each run that failed."""
    workers, stopping = list(map(Worker, parts)), threading.Event()
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def attempt(job: Job) -> tuple[Job, dict[str, str]]:
        worker = idle.get()
        try:
            return job, worker.call(_train, job)
        except BrokenProcessPool:
            worker.stop()
            if stopping.is_set():  # The sweep itself has ended the worker.
                raise
            cause = InputError("Its process died, as happens when memory runs out.")
            return job, _recorded(job, dict.fromkeys(job.configs, cause))
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        for future in as_completed([threads.submit(attempt, job) for job in jobs]):
            yield future.result()
    finally:
        stopping.set()
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.ask_to_save()
        for worker in workers:
            worker.stop()


class Worker:
    """A process that serves many runs, so that only the first waits for imports and compiling."""

    def __init__(self, share: Share) -> None:
        self._share = share
        self._pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._pool is None:
            context = multiprocessing.get_context("spawn")
            lifeline, self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(1, context, _set_up, (self._share, lifeline))
            with _without_main():  # The first call starts the process.
                self._pool.submit(int)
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


@contextlib.contextmanager
def _without_main() -> Iterator[None]:
    """Keeps a new process from running the user's script again, and so starting its sweep too."""
    with _starting:
        main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main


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


def _train(job: Job) -> dict[str, str]:
    first, *others = (paths.path_of(f"{workdir}.log") for workdir in job.configs)
    for log in others:
        paths.make_directory(log.parent)
        files.append(log, f"This run trains in a group, whose output is in {first}.\n".encode())
    with _logging_to(first):
        try:
            errors = train_group({name: make_config(x) for name, x in job.configs.items()}, _kept)
        except Exception as error:  # Whatever one job raises, the others go on.
            errors = dict.fromkeys(job.configs, error)
        finally:
            jax.clear_caches()
        for raised in set(errors.values()):
            traceback.print_exception(raised)
    return _recorded(job, errors)


def _recorded(job: Job, errors: Mapping[str, Exception]) -> dict[str, str]:
    """Marks each of these runs as failed in its directory, and returns the causes as text."""
    for workdir, error in errors.items():
        run = RunDirectory(paths.path_of(workdir), make_config(job.configs[workdir]))
        if not isinstance(error, locks.InUseError):  # Another command is training it.
            with contextlib.suppress(OSError):  # A full disk may be the cause.
                run.store_failure(error)
    return {workdir: cause_of(error) for workdir, error in errors.items()}


@contextlib.contextmanager
def _logging_to(path: paths.Path) -> Iterator[None]:
    """Sends this process's output to a log. A bucket gets the log when the run ends."""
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
