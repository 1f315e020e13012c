"""A digest of what a user's function does, which shows whether a stored chain was made by the same code."""

import hashlib
import inspect
from collections.abc import Iterator
from functools import partial
from numbers import Number
from types import CodeType

import numpy as np


def fingerprint(function: object) -> str:
    """It covers the code, and the constants and the same module's functions that it uses. Comments do not count."""
    return hashlib.sha256(repr(list(_parts(function, None, set()))).encode()).hexdigest()[:32]


def _parts(value: object, module: str | None, seen: set[int]) -> Iterator[object]:
    """Lists and other containers that a function may fill as it runs are left out."""
    if isinstance(value, Number | str | bytes | None):
        yield value
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple | frozenset):
        for item in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _parts(item, module, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _parts(value.co_consts, module, seen)
    elif isinstance(value, partial):
        yield from _parts((value.func, value.args, *sorted(value.keywords.items())), module, seen)
    elif inspect.ismethod(value):
        yield from _parts((value.__func__, *sorted(getattr(value.__self__, "__dict__", {}).items())), module, seen)
    elif inspect.isfunction(value):
        if module in (None, value.__module__) and id(value) not in seen:
            seen.add(id(value))
            used = [value.__globals__.get(name) for name in _names(value.__code__)]
            used += [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, *sorted((value.__kwdefaults__ or {}).items())
            yield from _parts((value.__code__, defaults, *used), value.__module__, seen)
    elif hasattr(value, "__wrapped__"):  # a cached or compiled function
        yield from _parts(value.__wrapped__, module, seen)
    elif callable(value) and inspect.ismethod(value.__call__):
        yield from _parts(value.__call__, module, seen)


def _names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return [*code.co_names, *inner]
