"""Ctrl-C and SIGTERM as requests to save and stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 5.0  # after this, a step that is still running is given up
_ECHO_SECONDS = 0.1  # `timeout` signals the process and then its group, which is one request


class Stopped(KeyboardInterrupt):
    """The run ended on a signal. Like Ctrl-C itself, it passes through `except Exception`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal = signal_number

    def __str__(self) -> str:
        return f"stopped by {signal.Signals(self.signal).name}; the same command continues from what was saved"


class StopRequest:
    """`signal` is 0 until a stop is asked for. A second Ctrl-C, or the end of the grace, raises `Stopped` at once."""

    def __init__(self) -> None:
        self.signal = 0
        self._since = 0.0
        self._timer = threading.Timer(GRACE_SECONDS, self._insist)
        self._timer.daemon = True

    def check(self) -> None:
        if self.signal:
            raise Stopped(self.signal)

    def _handle(self, number: int, _frame: object) -> None:
        waited = time.monotonic() - self._since
        if not self.signal:
            self.signal, self._since = number, time.monotonic()
            self._timer.start()
        elif waited >= GRACE_SECONDS or (number == signal.SIGINT and waited > _ECHO_SECONDS):
            raise Stopped(self.signal)

    def _insist(self) -> None:
        signal.pthread_kill(threading.main_thread().ident or 0, self.signal)


@contextmanager
def stop_requests(*numbers: int) -> Iterator[StopRequest]:
    """Catch these signals within the block. Python gives signals to the main thread alone."""
    request = StopRequest()
    catchable = numbers if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request._handle) for number in catchable}
    try:
        yield request
    finally:
        request._timer.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)
