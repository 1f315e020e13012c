"""One chunk: an npz file with some steps' histories and fields, and the chain's state after the last of them."""

import hashlib
import json
import os
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from schwinger.errors import SchwingerError
from schwinger.store.files import staged
from schwinger.store.layout import FORMAT, Progress, check_format
from schwinger.version import __version__

STATE = "state/"


class DamageError(SchwingerError):
    """A chunk cannot be trusted."""

    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(path, fault)  # so that it survives the trip from a worker
        self.path, self.finding = path, f"{path} {fault}"

    def __str__(self) -> str:
        return (
            f"{self.finding}. The `run` command that made it will regenerate it and the chunks after it; "
            "if it was imported, delete the ensemble and import the fields again"
        )


class Header(BaseModel):
    format: int = FORMAT
    version: str = __version__
    ensemble: str  # the record's identity
    chain: int
    previous: str | None  # the digest of the chunk before
    progress: Progress  # at the end of this chunk
    generator: dict[str, Any] | None = None
    state_in_fields: list[str] = []  # the state's arrays that equal the last field, and are not stored twice
    written: int = 0  # in seconds, and also set as the file's time of change


@dataclass(frozen=True)
class Head:
    """What identifies a chunk, and is quick to read."""

    path: Path
    digest: str
    header: Header


@dataclass(frozen=True)
class Chunk(Head):
    """All but the fields and the state, which stay on disk until they are asked for."""

    histories: np.ndarray  # a record for each step
    saved_steps: np.ndarray  # counted from the chain's first step
    field_index: np.ndarray  # for each saved step, its row of `fields`

    @property
    def field_count(self) -> int:
        return int(self.field_index[-1]) + 1 if len(self.field_index) else 0

    def fields(self) -> np.ndarray:
        with self._reopened() as archive:
            return _member(archive, "fields")

    def state(self) -> dict[str, np.ndarray]:
        with self._reopened() as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist() if name.startswith(STATE)]
            state = {name.removeprefix(STATE): _member(archive, name) for name in names}
            return state | {name: _member(archive, "fields")[-1].copy() for name in self.header.state_in_fields}

    @contextmanager
    def _reopened(self) -> Iterator[zipfile.ZipFile]:
        with _opened(self.path) as archive:
            if _digest(archive) != self.digest:
                raise SchwingerError(f"{self.path} was replaced after the results were opened; open them again")
            yield archive


def write_chunk(path: Path, arrays: Mapping[str, np.ndarray], header: Callable[[], Header]) -> str:
    """Write one chunk, and return its digest.

    `header` is called last, so that the processor time that it records includes writing the arrays.
    """
    written = int(time.time())
    with staged(path) as temporary:
        with zipfile.ZipFile(temporary, "w") as archive:
            for name, array in arrays.items():
                _add(archive, name, array)
            text = header().model_copy(update={"written": written}).model_dump_json()
            _add(archive, "header", np.array(text.encode()))
            digest = _digest(archive)
        os.utime(temporary, (written, written))
    return digest


def read_chunk(path: Path, thorough: bool = False) -> Chunk:
    """Read all of a chunk but its fields and its state.

    Every array has a checksum, which is tested when the array is read. Those of the fields and the state are tested
    here too if `thorough` is set, or if the file's time of change is not the one that it was written with.
    """
    with _opened(path) as archive:
        header = _header(archive, path)
        archive.getinfo("fields.npy")
        if (thorough or path.stat().st_mtime != header.written) and (bad := archive.testzip()):
            raise zipfile.BadZipFile(f"wrong checksum for {bad}")
        arrays = (_member(archive, name) for name in ("histories", "saved_steps", "field_index"))
        return Chunk(path, _digest(archive), header, *arrays)


def read_head(path: Path) -> Head:
    with _opened(path) as archive:
        return Head(path, _digest(archive), _header(archive, path))


def _header(archive: zipfile.ZipFile, path: Path) -> Header:
    document = json.loads(_member(archive, "header").item())
    check_format(document, path)
    return Header.model_validate(document)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise DamageError(path, "is missing") from None
    except OSError as error:
        raise SchwingerError(f"cannot read {path}: {error.strerror}") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            yield archive
    except (SchwingerError, MemoryError):
        raise
    except Exception as error:  # zipfile and numpy meet wrong bytes with a dozen kinds of exception
        cause = str(error).partition("\n")[0]
        raise DamageError(path, f"is damaged or truncated ({cause})") from None


def _add(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        array = np.asarray(array, order="C")  # `write_array` would copy it once more, since this is no plain file
        np.lib.format.write_array_header_2_0(member, np.lib.format.header_data_from_array_1_0(array))
        member.write(array.reshape(-1).view(np.uint8).data)


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read():  # zipfile tests the checksum only on reaching the end
            raise zipfile.BadZipFile(f"{name} is longer than its shape")
        return array


def _digest(archive: zipfile.ZipFile) -> str:
    """A fingerprint of the content. It is quick, since it uses only the sizes and checksums in the zip's directory."""
    listing = "".join(f"{entry.filename} {entry.file_size} {entry.CRC}\n" for entry in archive.infolist())
    return hashlib.sha256(listing.encode()).hexdigest()[:32]
