"""Progress on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from schwinger.cli.output import messages

_QUIET_SECONDS = 1.0  # shorter work shows no bar


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """A `progress(done, total)` for `map_fields`. It shows on a terminal only, and may serve several calls."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=messages, transient=True, redirect_stdout=False, refresh_per_second=4)
    task, began = bar.add_task(description), time.monotonic()

    def advance(done: int, total: int) -> None:
        if messages.is_terminal and time.monotonic() - began > _QUIET_SECONDS:
            if done < bar.tasks[0].completed:
                bar.reset(task)
            bar.update(task, completed=done, total=total)
            bar.start()

    try:
        yield advance
    finally:
        bar.live.stop()


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{max(1, round(seconds))} s"
