"""Phrases that many messages share."""

import difflib
from collections.abc import Iterable

TEMPERATURE = (
    "the temperature is one over the lattice's length in time. A run sets it with the first number of `lattice`, or "
    "in units of g with that of `box`: `box: [4, 16]` is a temperature of g/4"
)


def counted(count: float, thing: str) -> str:
    """Such as "1 field" or "0.5 fields"."""
    number = f"{count:g}" if isinstance(count, float) else str(count)
    return f"{number} {thing}" if count == 1 else f"{number} {thing}s"


def nearest_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that a misspelt one most likely stands for, if any is close."""
    return next(iter(difflib.get_close_matches(name, known, 1)), None)


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{max(1, round(seconds))} s"
