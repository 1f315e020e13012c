"""Writes that happen wholly or not at all, and locks that end with their process."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from schwinger.errors import SchwingerError

try:
    import fcntl
except ImportError:
    raise SchwingerError(
        "schwinger needs the file locks and signals of Linux or macOS. On Windows, install it inside WSL, the Windows "
        "Subsystem for Linux, which `wsl --install` sets up"
    ) from None

from filelock import FileLock, Timeout

LOCK = ".lock"
TEMPORARY = ".writing-"
ENOTSUPP = 524  # internal to Linux and so absent from `errno`, but Cray's DVS passes it on
NO_FLOCK = (
    errno.ENOSYS,
    errno.ENOLCK,
    errno.EOPNOTSUPP,
    errno.ENOTSUP,
    ENOTSUPP,
)  # the third and fourth differ on macOS
# How many seconds to wait for a lock. That is enough for a dying process to release it, or for `is_locked` to finish.
LOCK_PATIENCE = 2.0


class BusyError(SchwingerError):
    """Another process holds the lock."""


@contextmanager
def write_errors(target: Path) -> Iterator[None]:
    """Turn a full disk or an unwritable folder into one message."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error  # h5py fills `strerror` with its internals
        raise SchwingerError(
            f"cannot write {target}: {cause}. What was saved before is intact; "
            "once that is mended, give the same command again"
        ) from None


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a temporary path at which to write a file or a folder, which is renamed to `path` if no error occurs.

    So a reader sees either the old content or the whole new one, even after a crash.
    """
    # Random, because process numbers repeat across the hosts of a shared file system.
    temporary = path.with_name(TEMPORARY + uuid.uuid4().hex)
    with write_errors(path):
        try:
            yield temporary
            _sync(temporary)
            temporary.replace(path)
        except BaseException:
            _remove(temporary)
            raise
        with suppress(OSError):  # some network file systems cannot sync a folder
            _sync(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields an open file, which replaces `path` if no error occurs."""
    with staged(path) as temporary, temporary.open("wb") as file:
        yield file


def write_file(content: bytes, path: Path) -> Path:
    with write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)
    return path


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds the lock that lets one process write in `folder`, and removes any temporary files of a killed writer."""
    lock = FileLock(folder / LOCK, fallback_to_soft=False)  # a marker file would outlive a killed process
    with write_errors(folder):
        try:
            lock.acquire(timeout=LOCK_PATIENCE)
        except Timeout:
            raise BusyError(f"{folder} is in use by another run; `schwinger status` shows its progress") from None
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
            raise SchwingerError(
                f"{folder} is on a file system without `flock`, so two runs could not be kept apart. Choose an --out "
                "on another, or ask for it to be mounted with locking (on Lustre, the option `flock`)"
            ) from None
    try:
        for leftover in folder.glob(TEMPORARY + "*"):
            _remove(leftover)
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool | None:
    """Whether a live process holds the lock, or None without `flock`. This needs no right to write."""
    try:
        with open(folder / LOCK, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return None if error.errno in NO_FLOCK else isinstance(error, BlockingIOError)
    return False
