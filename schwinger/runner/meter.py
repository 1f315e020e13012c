"""What a chain costs, with warm-up and sampling apart."""

from collections.abc import Callable
from dataclasses import astuple
from typing import NamedTuple

from schwinger.linalg.counts import COUNTS, Counts
from schwinger.store.layout import Work


class _Reading(NamedTuple):
    seconds: float
    counts: tuple[int, ...]


class Meter:
    """Runs from its making, first for warm-up. `earlier` is the chain's work before this start, if that is known."""

    def __init__(self, earlier: Work | None, clock: Callable[[], float]) -> None:
        self._earlier, self._clock = earlier, clock
        self._start = self._read()
        self._warm: _Reading | None = None

    def end_warm_up(self, was_needed: bool) -> None:
        """A chain that was warm already adds nothing to its warm-up."""
        self._warm = self._read()
        if not was_needed:
            self._start = self._warm

    def sampling_seconds(self) -> float:
        """Since this start."""
        return self._clock() - self._warm.seconds if self._warm else 0.0

    def work(self) -> Work | None:
        if (earlier := self._earlier) is None:
            return None
        now = self._read()
        warm = self._warm or now
        return Work(
            warm_up_seconds=earlier.warm_up_seconds + (warm.seconds - self._start.seconds),
            warm_up=_added(earlier.warm_up, self._start, warm),
            sampling=_added(earlier.sampling, warm, now),
        )

    def _read(self) -> _Reading:
        return _Reading(self._clock(), astuple(COUNTS))


def _added(earlier: Counts, first: _Reading, last: _Reading) -> Counts:
    columns = zip(astuple(earlier), first.counts, last.counts, strict=True)
    return Counts(*(int(total + after - before) for total, before, after in columns))
