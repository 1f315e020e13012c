"""Where progress is shown: in a terminal, in a notebook's cell, or as a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live

# Without markup, users' names stay text.
messages = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

REDRAW_SECONDS = 0.2
LOG_SECONDS = 30.0


def is_watched() -> bool:
    """Whether what is shown can be redrawn in place."""
    return messages.is_jupyter or messages.is_terminal


class Screen:
    """Shows the state of some work, no more often than its reader needs it."""

    def __init__(self, redraw: Callable[[RenderableType], None] | None) -> None:
        self._redraw, self._shown = redraw, time.monotonic()

    def show(self, picture: Callable[[], RenderableType], line: Callable[[], str]) -> None:
        """The picture replaces the last one. A log gets the line instead."""
        if time.monotonic() > self._shown + (REDRAW_SECONDS if self._redraw else LOG_SECONDS):
            self._shown = time.monotonic()
            self._redraw(picture()) if self._redraw else messages.print(line())


@contextmanager
def screen() -> Iterator[Screen]:
    """Its picture is taken away at the end."""
    if not is_watched():
        yield Screen(None)
        return
    with _in_notebook() if messages.is_jupyter else _in_terminal() as redraw:
        yield Screen(redraw)


@contextmanager
def _in_terminal() -> Iterator[Callable[[RenderableType], None]]:
    with Live(console=messages, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield lambda picture: live.update(picture, refresh=True)


@contextmanager
def _in_notebook() -> Iterator[Callable[[RenderableType], None]]:
    """rich's Live would need ipywidgets here, while IPython's own display handles work in every notebook."""
    from IPython.display import display

    nothing = {"text/plain": ""}
    handle = display(nothing, raw=True, display_id=True)
    try:
        yield handle.update
    finally:
        handle.update(nothing, raw=True)
