"""Binary files that do not say what they hold: raw bytes, and Fortran's sequential unformatted records."""

import ast
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from schwinger.errors import InputError
from schwinger.exchange.arrays import check_numbers, joined_on_disk

_BLOCK_BYTES = 2**23


def parse_dtype(text: str) -> np.dtype:
    """The type of one number, or of one row. numpy's lists of (name, type) are written as in Python."""
    try:
        dtype = np.dtype(ast.literal_eval(text) if text.startswith(("[", "{")) else text)
    except (TypeError, ValueError, SyntaxError, OverflowError):
        dtype = np.dtype(object)
    if dtype.hasobject or not dtype.itemsize or not any(_is_number(member) for member in _member_types(dtype)):
        raise InputError(
            f"--dtype {text:.40}: give a numpy type, such as float32, complex128 or '>f8', or a row, such as 3i4,2f8"
        )
    return np.dtype([("row", dtype)]) if dtype.shape else dtype


def _member_types(dtype: np.dtype) -> list[np.dtype]:
    return [each for name in dtype.base.names or () for each in _member_types(dtype.base[name])] or [dtype.base]


def _is_number(dtype: np.dtype) -> bool:
    return dtype.kind in "fciu"


def read_raw(path: Path, dtype: np.dtype, skip_bytes: int) -> np.ndarray:
    if not dtype.names and not skip_bytes and _is_fortran(path, dtype):
        raise InputError(
            f"{path} is made of Fortran records, whose lengths would pass for numbers; give --format fortran"
        )
    size = max(0, path.stat().st_size - skip_bytes)
    if not size or size % dtype.itemsize:
        raise InputError(
            f"{path} has {size} bytes of data, which is no whole number of {dtype}; check --dtype, or drop a header "
            "with --skip-bytes"
        )
    return np.memmap(path, dtype, "r", offset=skip_bytes)


def read_fortran(path: Path, dtype: np.dtype, skip: int, count: int | None, scratch: Path) -> np.ndarray:
    """The content of `count` records after the first `skip`. They must be alike, so that no header passes for links."""
    lengths: list[int] = []

    def contents() -> Iterator[np.ndarray]:
        for record in islice(_records(path, dtype), skip, count and skip + count):
            lengths.append(record.size)
            yield record

    data = joined_on_disk(contents(), scratch)
    if len(lengths) < (count or 1):
        raise InputError(f"{path} has {len(lengths)} records after the {skip} skipped, and needs {count or 1}")
    if len(set(lengths)) > 1:
        runs = ", then ".join(f"{len(list(run))} of {length} bytes" for length, run in islice(groupby(lengths), 6))
        raise InputError(
            f"{path} has records of several lengths: {runs}. Drop the leading ones with --skip-records N, and what "
            "follows the links with --records N"
        )
    if not lengths[0] or lengths[0] % dtype.itemsize:
        raise InputError(
            f"{path} has records of {lengths[0]} bytes, which is no whole number of {dtype}; check --dtype"
        )
    return data.view(dtype)


def _records(path: Path, dtype: np.dtype) -> Iterator[np.ndarray]:
    """The bytes of each record. Its length stands before and after it, in the byte order of the numbers."""
    from scipy.io import FortranEOFError, FortranFile, FortranFormattingError

    is_big_endian = any(member.str.startswith(">") for member in _member_types(dtype))
    with FortranFile(path, header_dtype=">u4" if is_big_endian else "<u4") as file:
        try:
            while True:
                yield file.read_record(np.uint8)
        except FortranEOFError:
            return
        except (FortranFormattingError, ValueError, MemoryError):  # other bytes can claim a length of 4 GB
            raise InputError(
                f"{path}: truncated, or not sequential Fortran records. A big-endian file needs a --dtype such as "
                "'>f8', and one written with access='stream' or 'direct' needs --format raw"
            ) from None


def _is_fortran(path: Path, dtype: np.dtype) -> bool:
    try:
        lengths = {record.size for record in _records(path, dtype)}
    except InputError:
        return False
    return any(lengths)  # a file of zeros reads as empty records


def numbers_of_rows(path: Path, rows: np.ndarray, columns: list[int], scratch: Path) -> np.ndarray:
    """The chosen columns, row after row. By default they are all but text and padding, such as S8 or V4."""
    members = list(_columns_of(rows))
    if max(columns, default=0) >= len(members):
        raise InputError(f"--columns asks for column {max(columns) + 1}, but a row of --dtype has {len(members)}")
    chosen = [members[column] for column in columns] or [member for member in members if _is_number(member.dtype)]
    for member in chosen:
        check_numbers(f"{path}: each of --columns", member.dtype, member.size)
    step = 1 + _BLOCK_BYTES // rows.dtype.itemsize
    blocks = (np.column_stack([member[at : at + step] for member in chosen]) for at in range(0, len(rows), step))
    return joined_on_disk(blocks, scratch)


def _columns_of(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Each element of an array within the row is a column of its own."""
    for index in np.ndindex(rows.shape[1:]):
        column = rows.view(np.ndarray)[:, *index]
        if not column.dtype.names:
            yield column
        for name in column.dtype.names or ():
            yield from _columns_of(column[name])
