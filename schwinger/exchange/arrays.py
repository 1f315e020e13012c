"""Arrays that are mapped from the disk and not loaded, since an import may be larger than the memory."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from schwinger.errors import InputError
from schwinger.store.files import write_errors


def open_npy(path: Path, shown: object = None) -> np.ndarray:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # numpy meets wrong bytes with many kinds of exception
        raise InputError(f"{shown or path}: truncated, or not a .npy file of numbers ({error})") from None
    check_numbers(shown or path, values.dtype, values.size)
    return values


def check_numbers(shown: object, dtype: np.dtype, size: int | None) -> None:
    if dtype.kind not in "fciu" or not size:
        raise InputError(f"{shown} must hold real or complex numbers, but has {size or 0} of type {dtype}")


def joined_on_disk(blocks: Iterable[np.ndarray], scratch: Path) -> np.ndarray:
    """The numbers of all blocks, which have one type, as a flat array in a nameless file in `scratch`."""
    with write_errors(scratch), tempfile.TemporaryFile(dir=scratch) as copy:
        for block in blocks:
            copy.write(block.tobytes())
        copy.flush()
        return np.memmap(copy, block.dtype, "r") if copy.tell() else np.empty(0)
