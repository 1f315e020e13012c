"""The order of a chain's files, and fields that occur in it twice. This serves U(1) and SU(3)."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path


def by_numbers(path: Path) -> list[str | int]:
    """A key that sorts cfg2 before cfg10. A shell does not, and a shuffled chain hides its autocorrelation."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))]


def first_repeat(marks: Sequence[Hashable], in_a_row: bool = True) -> tuple[int, int] | None:
    """Two places that hold the same field. A repeat in a row is a rejected step, and passes if `in_a_row`."""
    latest: dict[Hashable, int] = {}
    for index, mark in enumerate(marks):
        if latest.get(mark, index) < index - in_a_row:
            return latest[mark], index
        latest[mark] = index
    return None
