"""Commands that repeat their last answer, without loading any numerical library, if nothing has changed since.

An answer is what a command printed on standard output, and the files that it gave to `output.announce_file`. It
stands only while all of these stay the same: the arguments, the working directory, the terminal, the package's source,
the installed libraries, every stored file of the results, and the files that it wrote. A failure is never kept.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from schwinger.cli import output
from schwinger.errors import SchwingerError

_PICTURES = (".png", ".pdf", ".svg", ".html", ".htm")  # commands write these, and never read them
Command = Callable[..., None]


class _Answer(NamedTuple):
    printed: str
    files: list[list[str]]  # the label and the path of each
    seal: str  # a digest of the answer and of all that it rests on


def replayable(*cache_files: str) -> Callable[[Command], Command]:
    """For a command with the argument `folder`.

    The ensembles' caches change no result, except for the `cache_files` in them, which this command reads or writes.
    """

    def decorate(command: Command) -> Command:
        @wraps(command)
        def replaying(**arguments: Any) -> None:
            memory = None
            with suppress(OSError):  # the command itself says what is wrong with a folder that it cannot read
                if arguments["folder"]:
                    memory = _Memory(arguments["folder"], (command.__name__, arguments | {"jobs": None}), cache_files)
            if memory and memory.replay():
                return
            output.saved_files.clear()
            with redirect_stdout(_Copier(sys.stdout)) as copier:
                command(**arguments)
            if memory:
                memory.keep("".join(copier.texts))

        return replaying

    return decorate


class _Memory:
    """The last answer to one request. It lies in the cache of the folder's first ensemble."""

    def __init__(self, folder: Path, request: object, cache_files: tuple[str, ...]) -> None:
        from schwinger.runner.fingerprints import package_digest

        stored = list(_stored_files(folder))
        caches = [path.parent / "cache" for path in stored if path.name == "ensemble.json"]
        if not caches:
            raise FileNotFoundError(folder)
        console = output.results
        terminal = console.is_terminal, console.width, console.color_system, console.no_color, console.encoding
        self._path = caches[0] / "answers" / _digest(request, Path.cwd(), terminal)
        self._cache_files = [cache / name for cache in caches for name in cache_files]
        libraries = sorted(path.name for entry in sys.path for path in Path(entry).glob("*.dist-info"))  # with versions
        # Taken before the command runs, so that steps which a run adds meanwhile do not pass for part of the answer.
        self._inputs = package_digest(), sys.version, libraries, folder.resolve(), list(map(_stamp, stored))

    def replay(self) -> bool:
        try:
            answer = _Answer(*json.loads(self._path.read_bytes()))
            if answer.seal != self._seal(answer.printed, answer.files):
                return False
        except (OSError, ValueError, TypeError):  # missing or damaged
            return False
        sys.stdout.write(answer.printed)
        for label, path in answer.files:
            output.announce_file(label, Path(path))
        return True

    def keep(self, printed: str) -> None:
        from schwinger.store.files import write_file

        files = [[each.label, str(each.path)] for each in output.saved_files]
        with suppress(OSError, SchwingerError):  # the folder may be read-only or full
            if all(each.is_written for each in output.saved_files):
                write_file(json.dumps(_Answer(printed, files, self._seal(printed, files))).encode(), self._path)

    def _seal(self, printed: str, files: list[list[str]]) -> str:
        """Raises OSError if one of the files is missing."""
        written = [_stamp(Path(path)) for _, path in files]
        return _digest(self._inputs, [_stamp(path) for path in self._cache_files if path.exists()], written, printed)


class _Copier:
    """A stream that also keeps what is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.texts: list[str] = []

    def write(self, text: str) -> int:
        self.texts.append(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _stored_files(folder: Path, depth: int = 3) -> Iterator[Path]:
    """Of ensembles, their chains and their chunks. An empty folder is given itself."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    if not entries:
        yield folder
    is_ensemble = folder / "ensemble.json" in entries
    for path in entries:
        if not path.is_dir():
            if path.suffix.lower() not in _PICTURES:
                yield path
        elif depth > 1 and not (is_ensemble and path.name == "cache"):
            yield from _stored_files(path, depth - 1)


def _stamp(path: Path) -> tuple[Path, int, int, int, int]:
    """No program can set a file's ctime back, so any change to the file shows here."""
    status = path.stat()
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
