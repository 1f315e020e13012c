"""The numbers in another program's file, as an array that is mapped from the disk and not loaded."""

import math
import re
import shutil
import tempfile
import zipfile
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from schwinger.errors import InputError
from schwinger.exchange.manifest import CONVENTION
from schwinger.store.files import write_errors

_SUFFIXES = {".npy": "npy", ".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5", ".hdf": "hdf5", ".bin": "raw", ".raw": "raw"}
_COMMENT = re.compile(r"[#!%]|//")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]{2}")
_BRACKETED = re.compile(r"\(\s*[0-9.]+\s*\)")
_SPELLINGS = str.maketrans(",;()[]\"'dD\N{MINUS SIGN}", "        ee-")


@dataclass(frozen=True)
class Encoding:
    """Where a file's numbers are, as the options of `import` say it."""

    format: str | None = None  # by default, from the suffix
    dataset: str | None = None
    dtype: str | None = None
    skip: int = 0
    columns: str | None = None


def open_numbers(path: Path, encoding: Encoding, scratch: Path) -> np.ndarray:
    """Text and raw files give a flat array. What cannot be mapped is copied to a nameless file in `scratch`."""
    kind = encoding.format or _SUFFIXES.get(path.suffix.lower(), "text")
    uses = {"dataset": ("npz", "hdf5"), "dtype": ("raw",), "columns": ("text",)}
    for option, kinds in uses.items():
        if getattr(encoding, option) is not None and kind not in kinds:
            raise InputError(f"--{option} goes with --format {' or '.join(kinds)}, but {path} is read as {kind}")
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if kind == "text":
        return _text(path, encoding, scratch)
    if kind == "npy":
        values = open_npy(path)
    elif kind == "raw":
        values = _raw(path, encoding.dtype or "float64")
    else:
        values = (_npz if kind == "npz" else _hdf5)(path, encoding.dataset, scratch)
    if encoding.skip and values.ndim != 1:
        raise InputError(f"--skip goes with a flat list of numbers, but {path} has the shape {values.shape}")
    return values[encoding.skip :] if encoding.skip else values


def open_npy(path: Path, shown: object = None) -> np.ndarray:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # numpy meets wrong bytes with many kinds of exception
        raise InputError(f"{shown or path}: truncated, or not a .npy file of numbers ({error})") from None
    _check_numbers(shown or path, values.dtype, values.size)
    return values


def _check_numbers(shown: object, dtype: np.dtype, size: int | None) -> None:
    if dtype.kind not in "fciu" or not size:
        raise InputError(f"{shown} must hold real or complex numbers, but has {size or 0} of type {dtype}")


def _raw(path: Path, name: str) -> np.ndarray:
    try:
        dtype = np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        raise InputError(f"--dtype {name:.40}: give a numpy type, such as float32, complex128 or '>f8'") from None
    _check_numbers(path, dtype, size := path.stat().st_size)
    if size % dtype.itemsize:
        raise InputError(f"{path} has {size} bytes, which is no whole number of {dtype}; check --dtype")
    return np.memmap(path, dtype, "r")


def _chosen(path: Path, names: Sequence[str], dataset: str | None) -> str:
    if dataset is None and len(names) == 1:
        return names[0]
    if dataset is None or dataset.lstrip("/") not in names:
        raise InputError(f"{path} holds the arrays {', '.join(names) or '(none)':.500}; name one with --dataset")
    return dataset.lstrip("/")


def _npz(path: Path, dataset: str | None, scratch: Path) -> np.ndarray:
    with write_errors(scratch), tempfile.NamedTemporaryFile(dir=scratch, prefix=".") as copy:
        try:
            with zipfile.ZipFile(path) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}
                shutil.copyfileobj(archive.open(members[_chosen(path, list(members), dataset)]), copy)
        except (InputError, OSError):
            raise
        except Exception as error:  # as for npy
            raise InputError(f"{path}: truncated, or not a .npz file ({error})") from None
        copy.flush()
        return open_npy(Path(copy.name), path)


def _hdf5(path: Path, dataset: str | None, scratch: Path) -> np.ndarray:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            if str(file.attrs.get("convention")) == CONVENTION and np.ptp(file["weights"]):
                raise InputError(f"{path} is an export with weights, which only `export --format npy` brings back")
            names: list[str] = []
            file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
            source = file[_chosen(path, names, dataset)]
            _check_numbers(path, source.dtype, source.size)
            with write_errors(scratch), tempfile.TemporaryFile(dir=scratch) as copy:
                rows = max(1, 2**20 // math.prod(source.shape[1:]))
                for start in range(0, len(source) if source.shape else 0, rows):
                    copy.write(source[start : start + rows].tobytes())
                copy.flush()
                return np.memmap(copy, source.dtype, "r", shape=source.shape)
    except InputError:
        raise
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise InputError(f"{path}: truncated, or not an HDF5 file of numbers ({error})") from None


def _text(path: Path, encoding: Encoding, scratch: Path) -> np.ndarray:
    with write_errors(scratch), tempfile.TemporaryFile(dir=scratch) as copy:
        for numbers in _lines(path, encoding.skip, _columns(encoding.columns)):
            copy.write(array("d", numbers))
        copy.flush()
        return np.memmap(copy, float, "r") if copy.tell() else np.empty(0)


def _columns(text: str | None) -> list[int]:
    if text is not None and not re.fullmatch(r"[1-9][0-9]{0,8}([, ]+[1-9][0-9]{0,8})*", text.strip()):
        raise InputError(f"--columns {text:.40}: list the columns, counted from 1, such as 4,5")
    return [int(column) - 1 for column in re.findall("[0-9]+", text or "")]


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
        raise ValueError("this is not UTF-8 text; for a binary file give --format npy, npz, hdf5 or raw")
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
