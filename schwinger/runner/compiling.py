"""Progress while numba compiles, which it does only the first time that an installation needs a kernel."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core import event


class _Counter(event.Listener):
    def __init__(self, report: Callable[[int, float], None]) -> None:
        self._report, self._kernels, self._began = report, 0, time.monotonic()

    def on_start(self, _event: event.Event) -> None:
        """numba's listeners must have both methods."""

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"].py_func.__module__.startswith("schwinger."):  # and not numba's own helpers
            self._kernels += 1
            self._report(self._kernels, time.monotonic() - self._began)


def reporting_compilation(report: Callable[[int, float], None]) -> AbstractContextManager[object]:
    """After each kernel, `report` gets their number and the seconds so far. One from the cache does not count."""
    return event.install_listener("numba:compile", _Counter(report))
