"""Ctrl-C, SIGTERM and the SIGUSR1 of a pre-emption. Training puts them off until it has saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1
_pending: list[int] = []
_unsaved = threading.Lock()


class Interrupted(KeyboardInterrupt):
    """A signal ended the command, after it saved `saved_step` if it was training."""

    def __init__(self, number: int, saved_step: int | None = None) -> None:
        super().__init__()
        self.number, self.saved_step = number, saved_step


@contextlib.contextmanager
def raising() -> Iterator[None]:
    """Turns each of the signals into an exception, so that locks and partial files go."""

    def stop(number: int, frame: Any) -> None:
        raise Interrupted(number)

    with _handled(stop):
        yield


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], int]]:
    """Gives a function that tells the signal that came, or 0. A second one is not put off."""

    def note(number: int, frame: Any) -> None:
        if number in _pending:
            raise Interrupted(number)
        _pending.append(number)

    if threading.current_thread() is not threading.main_thread():
        yield lambda: 0
        return
    with _unsaved, _handled(note):
        try:
            yield lambda: max(_pending, default=0)
            if _pending:
                raise Interrupted(_pending[0])
        finally:
            _pending.clear()


def wait_until_saved() -> None:
    """Interrupts any training from another thread, and returns once it may end the process."""
    _pending.append(signal.SIGTERM)
    _unsaved.acquire()


@contextlib.contextmanager
def _handled(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Installs the handler while the block runs.

    A signal that the process ignores stays ignored.
    """
    main = threading.current_thread() is threading.main_thread()
    wanted = (x for x in SIGNALS if main and signal.getsignal(x) not in (signal.SIG_IGN, None))
    earlier = {number: signal.signal(number, handler) for number in wanted}
    try:
        yield
    finally:
        for number, theirs in earlier.items():
            signal.signal(number, theirs)
