"""Progress of sampling and of measuring, on standard error or in a notebook's cell.

With `show=False` nothing is shown. A terminal or a notebook otherwise gets a picture that is redrawn in place, and a
log gets a line every half minute.
"""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from rich.progress_bar import ProgressBar
from rich.table import Table

from schwinger.report.screens import REDRAW_SECONDS, is_watched, screen
from schwinger.wording import duration

if TYPE_CHECKING:
    from schwinger.runner.local import Watcher

QUIET_SECONDS = 1.0  # shorter work shows no bar

Item = TypeVar("Item")


@contextmanager
def watching(show: bool | None = None) -> Iterator["Watcher"]:
    """A watcher for `run_ensembles`. A log gets the plan and the forecasts too only if `show` is True."""
    from schwinger.report.watcher import Display
    from schwinger.runner.local import Watcher

    if show is False:
        yield Watcher()
        return
    with screen() as place:
        yield Display(place, announces=show or is_watched())


class _Count(NamedTuple):
    description: str
    done: int
    total: int
    began: float

    @property
    def text(self) -> str:
        pace = (time.monotonic() - self.began) / self.done if self.done else None
        left = f", about {duration(pace * (self.total - self.done))} left" if pace else ""
        return f"{self.done}/{self.total}{left}"


class Bar:
    """A `progress(done, total)` for `map_fields`, which may serve several passes over the fields.

    Between the passes it shows the stage that `over` is at, or else only the time that has gone by.
    """

    def __init__(self, description: str) -> None:
        self._description, self._began = description, time.monotonic()
        self._pass: _Count | None = None
        self._stage: _Count | None = None
        self._idle = description

    def __call__(self, done: int, total: int) -> None:
        began = self._pass.began if self._pass and done >= self._pass.done else time.monotonic()
        self._pass = _Count(self._description, done, total, began) if done < total else None
        self._idle = "analysing"

    def over(self, items: Collection[Item], description: str) -> Iterator[Item]:
        """The items, counted as they are worked through."""
        outer, began = self._stage, time.monotonic()
        try:
            for done, item in enumerate(items):
                self._stage = _Count(description, done, len(items), began)
                yield item
        finally:
            self._stage = outer

    def line(self) -> str:
        count = self._pass or self._stage
        return f"{count.description} {count.text}" if count else f"{self._idle}, {self._so_far()}"

    def picture(self) -> Table:
        table = Table.grid(padding=(0, 1))
        if count := self._pass or self._stage:
            table.add_row(count.description, ProgressBar(count.total, count.done, width=32), count.text)
        else:
            table.add_row(self._idle, ProgressBar(None, width=32), self._so_far())
        return table

    def _so_far(self) -> str:
        return f"{duration(time.monotonic() - self._began)} so far"


@contextmanager
def progress_bar(description: str, show: bool | None = None) -> Iterator[Bar]:
    """A thread draws the bar, so that it moves also while the work reports nothing."""
    bar, finished = Bar(description), threading.Event()
    if show is False:
        yield bar
        return
    with screen() as place:

        def draw() -> None:
            finished.wait(QUIET_SECONDS)
            while not finished.wait(REDRAW_SECONDS):
                place.show(bar.picture, bar.line)

        (thread := threading.Thread(target=draw, daemon=True)).start()
        try:
            yield bar
        finally:
            finished.set()
            thread.join()
