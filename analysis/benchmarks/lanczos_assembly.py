"""Count the floating-point instructions in the two inner loops of Lanczos quadrature, by kind (x86-64)."""

import re
from collections import Counter

import numba

from schwinger.estimators import krylov

ROWS = "float64[:, ::1]"
KERNELS = {
    krylov.hop: f"(complex128[:, ::1], complex128[::1], int64, {ROWS}, {ROWS})",
    krylov.extend_fractions: f"(float64[::1], int64, {ROWS}, {ROWS})",
}
ARITHMETIC = re.compile(r"^\s+v?(?:fn?m(?:add|sub)\d+|add|sub|mul|div)([ps])d\s.*?%([xyz]mm)", re.MULTILINE)

for kernel, signature in KERNELS.items():
    afresh = numba.njit(signature, error_model="numpy")(kernel.py_func)  # cached code cannot be inspected
    kinds = Counter(ARITHMETIC.findall(afresh.inspect_asm(afresh.signatures[0])))
    counts = (
        f"{count} {'vector' if kind == 'p' else 'scalar'} ({register})" for (kind, register), count in kinds.items()
    )
    print(f"{kernel.__name__}: {', '.join(counts)}")
