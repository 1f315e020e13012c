"""The plug-ins in the Python files that a command is given. A run file alone never imports code."""

import hashlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from schwinger.errors import InputError
from schwinger.model.settings import BUILT_IN, Plugins
from schwinger.runfile.keys import canonical


class PluginFiles(Plugins):
    """Each file's public functions and classes, by their names.

    Other processes get the files' text and run it themselves. So a job that waits in a queue is not affected by later
    edits, and a file may hold objects that cannot be pickled.
    """

    def __init__(self, paths: Iterable[Path]) -> None:
        try:
            self._sources = {path.resolve(): path.read_bytes() for path in paths}
        except OSError as error:
            raise InputError(f"--plugins: cannot read {error.filename}: {error.strerror}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {"_sources": self._sources}

    def __getitem__(self, name: str) -> Callable[..., Any]:
        first, *others = self._found[name]
        if any(other is not first for other in others):
            raise InputError(f"--plugins: several things are called `{name}`, if letter case is ignored; rename one")
        return first

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    @cached_property
    def _found(self) -> dict[str, list[Callable[..., Any]]]:
        found: dict[str, list[Callable[..., Any]]] = {}
        for path, source in self._sources.items():
            module = _executed(path, source)
            for name, value in vars(module).items():
                if name.startswith("_") or not callable(value):
                    continue
                if canonical(name) not in BUILT_IN:
                    found.setdefault(canonical(name), []).append(value)
                elif getattr(value, "__module__", None) == module.__name__:  # the file may import `penalty`
                    raise InputError(f"{path}: `{name}` is the name of a built-in method; choose another")
        return found


def _executed(path: Path, source: bytes) -> ModuleType:
    """It can import the modules beside it. Its name is not `__main__`, and is the same in every process."""
    module = ModuleType("plugins_" + hashlib.sha256(bytes(path)).hexdigest()[:12])
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    return module
