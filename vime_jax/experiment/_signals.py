"""Turning Ctrl-C and SIGTERM into a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from contextvars import ContextVar

_overheard: ContextVar[list[int]] = ContextVar("overheard")


class Stopped(KeyboardInterrupt):
    """Training was stopped by the signal `number`, and can be resumed."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.number = number


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """A list that collects the first signal. A second one has its usual effect at once."""
    received = _overheard.get([])
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def note(number: int, _: object) -> None:
        received.append(number)
        restore()

    previous = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        signal.signal(number, note)
    try:
        yield received
    finally:
        restore()


@contextlib.contextmanager
def overheard() -> Iterator[list[int]]:
    """A list that keeps what `deferred` collects within. It changes no signal's effect."""
    received: list[int] = []
    token = _overheard.set(received)
    try:
        yield received
    finally:
        _overheard.reset(token)
