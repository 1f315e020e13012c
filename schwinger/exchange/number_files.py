"""The numbers in another program's file, whatever its format."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from schwinger.errors import InputError
from schwinger.exchange.arrays import open_npy
from schwinger.exchange.binary_files import numbers_of_rows, parse_dtype, read_fortran, read_raw
from schwinger.exchange.dataset_files import read_hdf5, read_npz
from schwinger.exchange.text_files import read_text

_SUFFIXES = {".npy": "npy", ".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5", ".hdf": "hdf5", ".bin": "raw", ".raw": "raw"}
_FORMATS_OF_OPTIONS = {
    "dataset": ("npz", "hdf5"),
    "dtype": ("raw", "fortran"),
    "columns": ("text", "raw", "fortran"),
    "skip_bytes": ("raw",),
    "skip_records": ("fortran",),
    "records": ("fortran",),
}


@dataclass(frozen=True)
class Encoding:
    """Where a file's numbers are, as the options of `import` say it."""

    format: str | None = None  # by default, from the suffix
    dataset: str | None = None
    dtype: str | None = None
    skip: int = 0
    columns: str | None = None
    skip_bytes: int = 0
    skip_records: int = 0
    records: int | None = None


class Numbers(NamedTuple):
    values: np.ndarray  # mapped from the disk
    stacked: list[str]  # the datasets that make the first axis, if the file holds a numbered series of them


def open_numbers(path: Path, encoding: Encoding, scratch: Path) -> Numbers:
    """Text, raw and Fortran files give a flat array. What cannot be mapped is copied to `scratch`, unnamed."""
    kind = encoding.format or _SUFFIXES.get(path.suffix.lower(), "text")
    for option, kinds in _FORMATS_OF_OPTIONS.items():
        if getattr(encoding, option) and kind not in kinds:
            flag = option.replace("_", "-")
            raise InputError(f"--{flag} goes with --format {' or '.join(kinds)}, but {path} is read as {kind}")
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if kind == "text":
        return Numbers(read_text(path, encoding.skip, _columns(encoding.columns), scratch), [])
    if kind in ("npz", "hdf5"):
        values, stacked = (read_npz if kind == "npz" else read_hdf5)(path, encoding.dataset, scratch)
    else:
        values, stacked = open_npy(path) if kind == "npy" else _binary(path, kind, encoding, scratch), []
    if encoding.skip and values.ndim != 1:
        raise InputError(f"--skip goes with a flat list of numbers, but {path} has the shape {values.shape}")
    return Numbers(values[encoding.skip :] if encoding.skip else values, stacked)


def _binary(path: Path, kind: str, encoding: Encoding, scratch: Path) -> np.ndarray:
    dtype, columns = parse_dtype(encoding.dtype or "float64"), _columns(encoding.columns)
    if columns and not dtype.names:
        raise InputError(
            f"{path} does not show how long its rows are, so --columns needs a --dtype that describes one; "
            "3i4,2f8 is three int32 and two float64"
        )
    if encoding.skip and dtype.names:
        other = "--skip-bytes" if kind == "raw" else "--skip-records"
        raise InputError(f"--skip counts numbers of one type; before rows, drop a header with {other}")
    if kind == "raw":
        values = read_raw(path, dtype, encoding.skip_bytes)
    else:
        values = read_fortran(path, dtype, encoding.skip_records, encoding.records, scratch)
    return numbers_of_rows(path, values, columns, scratch) if dtype.names else values


def _columns(text: str | None) -> list[int]:
    if text is not None and not re.fullmatch(r"[1-9][0-9]{0,8}([, ]+[1-9][0-9]{0,8})*", text.strip()):
        raise InputError(f"--columns {text:.40}: list the columns, counted from 1, such as 4,5")
    return [int(column) - 1 for column in re.findall("[0-9]+", text or "")]
