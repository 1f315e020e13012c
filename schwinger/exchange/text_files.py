"""Numbers written as text."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from schwinger.errors import InputError
from schwinger.exchange.arrays import joined_on_disk

_COMMENT = re.compile(r"[#!%]|//")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]{2}")
_BRACKETED = re.compile(r"\(\s*[0-9.]+\s*\)")
_SPELLINGS = str.maketrans(",;()[]\"'dD\N{MINUS SIGN}", "        ee-")


def read_text(path: Path, skip: int, columns: list[int], scratch: Path) -> np.ndarray:
    return joined_on_disk(map(np.array, _lines(path, skip, columns)), scratch)


def _lines(path: Path, skip: int, columns: list[int]) -> Iterator[Sequence[float]]:
    """`skip` counts words, so it can also drop a line of titles."""
    width = 0
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            line = _COMMENT.split(line, 1)[0]
            if skip:
                words = line.translate(_SPELLINGS).split()
                line, skip = " ".join(words[skip:]), max(0, skip - len(words))
            try:
                words = _words(line)
                if columns and words:
                    if len(words) != (width := width or len(words)) or width <= max(columns):
                        raise ValueError(
                            f"has {len(words)} columns, but --columns needs {max(width, max(columns) + 1)} in every "
                            "line; drop a header with --skip"
                        )
                    words = [words[column] for column in columns]
                numbers = _numbers(words, line)
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
            yield numbers


def _words(line: str) -> list[str]:
    if "\0" in line or "\ufffd" in line:
        raise ValueError("this is not UTF-8 text; for a binary file give --format npy, npz, hdf5, fortran or raw")
    if "." not in line and _DECIMAL_COMMA.search(line):
        raise ValueError(f"{line.split()[0]!r:.40} looks like a decimal comma; write the numbers with a point")
    if "(" in line and (found := _BRACKETED.search(line)):
        raise ValueError(f"{found[0]:.40} could be a spreadsheet's negative number; write a sign and no brackets")
    return line.translate(_SPELLINGS).split()


def _numbers(words: list[str], line: str) -> list[float]:
    numbers: list[float] = []
    for word in words:
        try:
            if word[-1] in "jJ":  # as numpy.savetxt writes complex numbers
                value = complex(word)
                numbers += value.real, value.imag
            else:
                numbers.append(float(word))
        except ValueError:
            raise ValueError(
                f"{line.strip()!r:.60} is not only numbers; start a comment with #, or drop a header with --skip"
            ) from None
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"{next(value for value in numbers if not math.isfinite(value))} is not a finite number")
    return numbers
