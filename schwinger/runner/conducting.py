"""What a command lends to a model, for running its ensembles."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

Ensembles = Mapping[str, Any]  # settings by name


class Runner(NamedTuple):
    folder: Path
    jobs: int | None
    warn: Callable[[str], None]
    tell: Callable[[str], None]
    """Hears how the run goes."""
    advance: Callable[[Ensembles], None]
    """Brings the chains to their `steps` on this machine."""
    submit: Callable[[Ensembles], None] | None = None
    """If given, the chains go to a cluster's queue instead, and this returns at once."""
    measuring: Callable[[], AbstractContextManager[Callable[[int, int], None] | None]] = nullcontext
    """Opens a display that hears how many fields have been measured, and of how many."""


def run_once(runner: Runner, ensembles: Ensembles) -> list[str]:
    """The plainest way to conduct a run. Any way returns what the run was asked for and could not reach."""
    (runner.submit or runner.advance)(ensembles)
    return []
