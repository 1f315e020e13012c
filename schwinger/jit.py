"""The one way that kernels are compiled.

numba's cache only watches a kernel's own file, so a kernel calls only kernels of that file.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath but the promise that no NaN or infinity occurs, so that checks for them still work.
FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit`, cached on disk wherever numba finds a writable folder."""

    def compile_lazily(function: Function) -> Function:
        try:
            return numba.njit(cache=True, error_model="numpy", **options)(function)
        except RuntimeError:  # numba's "no locator available": both the install and the home are read-only
            return numba.njit(error_model="numpy", **options)(function)

    return compile_lazily
