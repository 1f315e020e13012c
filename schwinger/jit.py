"""The one way that kernels are compiled.

numba's own cache watches only a kernel's file, and would go on running old code after an edit to a kernel that it
calls. Ours is stamped with the compile options and with every source file that the kernel can reach: through its
own file's imports, or through the class of a named tuple that it is given, which may bring its own compiled methods.
"""

import hashlib
import inspect
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar

import numba
from numba.core import caching, cpu, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath but the promise that no NaN or infinity occurs, so that checks for them still work.
FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, cached on disk wherever numba finds a writable folder.

    Its rounding must not depend on what the process has compiled or loaded before. So a kernel does not inherit
    `fastmath` from its first caller, and is always inlined: a call would go to whichever copy of it came first, and
    the copies are optimised differently.
    """
    options = {"error_model": "numpy", "fastmath": False, "forceinline": True} | options

    def compile_lazily(function: Function) -> Function:
        dispatcher = numba.njit(**options)(function)
        with suppress(RuntimeError):  # numba's "no locator available": both the install and the home are read-only
            dispatcher._cache = _SharedCache(function, options)
        return dispatcher

    return compile_lazily


class _HelpersByFastMath:
    """numba's table of its own compiled helpers, such as the complex product, kept apart for each `fastmath`.

    With a single table, a helper keeps the options of whichever kernel needed it first. The same seed would then give
    other bits after a first run that was killed, or that had another number of jobs.
    """

    def __get__(self, context: Any, _owner: Any = None) -> dict[Any, Any]:
        flags = frozenset(context.fastmath.flags if context.fastmath else ())
        return vars(context)["cached_internal_func"].setdefault(flags, {})

    def __set__(self, context: Any, table: dict[Any, Any]) -> None:
        vars(context)["cached_internal_func"] = table


cpu.CPUContext.cached_internal_func = _HelpersByFastMath()


@cache
def _source_stamp(file: Path) -> str:
    """A digest of this file and of the package's files that it imports at its top level, directly or not."""
    root, files = Path(__file__).parent, [file]
    for path in files:
        imports = re.findall(r"(?m)^from schwinger([\w.]*) import (\([^)]*\)|.*)", path.read_text("utf-8"))
        for module, names in imports:
            base = root.joinpath(*module.split("."))
            candidates = [base, base / "__init__", *(base / name for name in re.findall(r"\w+", names))]
            files += [new for each in candidates if (new := each.with_suffix(".py")) not in files and new.is_file()]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


class _SharedCache(caching.FunctionCache):
    """numba's cache, made safe for many processes that start at once.

    numba replaces each file atomically, but numbers a function's code files through an index that it updates first,
    and without a lock. Two processes that compile for different types or processors, as on a mixed cluster, can take
    the same number, and one then runs the other's code. So each version of the code gets an index of its own.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        flags = {name: sorted(value) if isinstance(value, set) else value for name, value in options.items()}
        # Taken now, in case a file is edited while this process runs.
        self._stamp = _source_stamp(Path(inspect.getfile(function))), repr(flags)

    def _choose_files(self, signature: Any, codegen: Any) -> None:
        classes = [kind.instance_class for kind in signature if isinstance(kind, numba.types.BaseNamedTuple)]
        stamp = self._stamp, [_source_stamp(Path(inspect.getfile(each))) for each in classes]
        version = hashlib.sha256(repr((self._index_key(signature, codegen), stamp)).encode()).hexdigest()[:16]
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, f"{self._impl.filename_base}.{version}", stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        self._choose_files(signature, target_context.codegen())
        with suppress(OSError, EOFError, UnpicklingError):  # unreadable, or cut short by a crash: compile again
            return super().load_overload(signature, target_context)

    def save_overload(self, signature: Any, result: Any) -> None:
        self._choose_files(signature, result.codegen)
        with suppress(OSError, EOFError, UnpicklingError):  # a full disk costs only the time to compile again
            super().save_overload(signature, result)


class _CompileTimer(event.Listener):
    """numba holds its compiler lock, re-entrantly, both to compile and to load from the cache."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0
        self._since = 0.0

    def on_start(self, _event: Any) -> None:
        if not self._depth:
            self._since = time.process_time()
        self._depth += 1

    def on_end(self, _event: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self.seconds += time.process_time() - self._since


_compiling = _CompileTimer()
event.register("numba:compiler_lock", _compiling)


def processor_seconds() -> float:
    """`time.process_time`, with the clock stopped while kernels are compiled or loaded."""
    return time.process_time() - _compiling.seconds
