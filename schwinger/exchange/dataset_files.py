"""Files of named arrays: npz and HDF5. Each reader also returns the names of the arrays, if it has stacked several."""

import math
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from schwinger.errors import InputError, SchwingerError
from schwinger.exchange.arrays import check_numbers, joined_on_disk, open_npy
from schwinger.exchange.manifest import CONVENTION
from schwinger.exchange.repeats import by_numbers
from schwinger.store.files import write_errors

if TYPE_CHECKING:
    from h5py import Dataset

_BLOCK_NUMBERS = 2**20
_COMPLEX_PARTS = [("real", "imag"), ("re", "im"), ("r", "i")]


def read_npz(path: Path, dataset: str | None, scratch: Path) -> tuple[np.ndarray, list[str]]:
    def unpacked(member: str) -> np.ndarray:
        with write_errors(scratch), tempfile.NamedTemporaryFile(dir=scratch, prefix=".") as copy:
            shutil.copyfileobj(archive.open(member), copy)
            copy.flush()
            return open_npy(Path(copy.name), path)

    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            if (name := _only(list(members), dataset)) is not None:
                return unpacked(members[name]), []
            names = _series(path, list(members), dataset)
            return _stacked(path, names, (unpacked(members[name]) for name in names), scratch), names
    except (SchwingerError, MemoryError):
        raise
    except Exception as error:  # zipfile meets wrong bytes with many kinds of exception
        raise InputError(f"{path}: truncated, or not a .npz file ({error})") from None


def read_hdf5(path: Path, dataset: str | None, scratch: Path) -> tuple[np.ndarray, list[str]]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            if str(file.attrs.get("convention")) == CONVENTION and np.ptp(file["weights"]):
                raise InputError(f"{path} is an export with weights, which only `export --format npy` brings back")
            held: list[str] = []
            file.visititems(lambda name, item: held.append(name) if isinstance(item, h5py.Dataset) else None)
            if (name := _only(held, dataset)) is not None:
                return _stacked(path, [name], [file[name]], scratch)[0, ...], []
            names = _series(path, held, dataset)
            return _stacked(path, names, (file[name] for name in names), scratch), names
    except InputError:
        raise
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise InputError(f"{path}: truncated, or not an HDF5 file of numbers ({error})") from None


def _only(names: Sequence[str], dataset: str | None) -> str | None:
    if dataset is None:
        return names[0] if len(names) == 1 else None
    return dataset.lstrip("/") if dataset.lstrip("/") in names else None


def _series(path: Path, names: Sequence[str], pattern: str | None) -> list[str]:
    """The arrays that match, with cfg9 before cfg10. Their names may differ only in numbers."""
    matching = [name for name in names if pattern is None or fnmatchcase(name, pattern.lstrip("/"))]
    if len({re.sub("[0-9]+", "0", name) for name in matching}) != 1:
        raise InputError(
            f"{path} holds the arrays {', '.join(names) or '(none)':.500}; name one with --dataset, or a numbered "
            "series with a pattern such as --dataset 'cfg*'"
        )
    return sorted(matching, key=by_numbers)


def _stacked(path: Path, names: Sequence[str], arrays: Iterable["np.ndarray | Dataset"], scratch: Path) -> np.ndarray:
    forms: list[tuple[tuple[int, ...], np.dtype]] = []

    def blocks() -> Iterator[np.ndarray]:
        for name, array in zip(names, arrays, strict=True):
            parts = _complex_parts(array.dtype)
            check_numbers(f"{path}: {name}", array.dtype[0] if parts else array.dtype, array.size if array.shape else 0)
            forms.append((array.shape, array.dtype))
            if forms[-1] != forms[0]:
                raise InputError(
                    f"{path}: {name} holds {array.shape} of {array.dtype}, unlike {names[0]}; narrow down --dataset"
                )
            rows = max(1, _BLOCK_NUMBERS // math.prod(array.shape[1:]))
            for block in (array[start : start + rows] for start in range(0, len(array), rows)):
                yield block[parts[0]] + 1j * block[parts[1]] if parts else block

    return joined_on_disk(blocks(), scratch).reshape(len(names), *forms[0][0])


def _complex_parts(dtype: np.dtype) -> tuple[str, str] | None:
    """HDF5 has had no complex type, so programs store a pair of named numbers."""
    names = {name.lower(): name for name in dtype.names or ()}
    for real, imaginary in _COMPLEX_PARTS:
        if names.keys() == {real, imaginary} and dtype[0] == dtype[1]:
            return names[real], names[imaginary]
    return None
