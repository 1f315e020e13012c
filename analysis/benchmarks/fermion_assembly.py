"""Count the floating-point instructions in the fermion kernels' inner loops, by kind (x86-64)."""

import re
from collections import Counter

import numba

from schwinger.linalg import cholesky, conjugate_gradient, krylov

ROWS, INDICES, SPLIT = "float64[:, ::1]", "uint32[::1]", "float64[:, :, ::1]"
PLAN = f"{INDICES}, {INDICES}, {INDICES}, uint32[:, ::1], {INDICES}, int64[:, ::1]"
KERNELS = {
    krylov.hop: f"(complex128[:, ::1], complex128[::1], int64, {ROWS}, {ROWS})",
    krylov.extend_fractions: f"(float64[::1], int64, {ROWS}, {ROWS})",
    cholesky._factorise: f"(float64, {ROWS}, float64[::1], {PLAN})",
    conjugate_gradient._hop: f"(float64[:, :, :, ::1], int64, {SPLIT}, {SPLIT})",
}
ARITHMETIC = re.compile(r"^\s+v?(?:fn?m(?:add|sub)\d+|add|sub|mul|div)([ps])d\s.*?%([xyz]mm)", re.MULTILINE)

for kernel, signature in KERNELS.items():
    # Cached code cannot be inspected.
    afresh = numba.jit(signature, **kernel.targetoptions)(kernel.py_func)
    kinds = Counter(ARITHMETIC.findall(afresh.inspect_asm(afresh.signatures[0])))
    counts = (
        f"{count} {'vector' if kind == 'p' else 'scalar'} ({register})" for (kind, register), count in kinds.items()
    )
    print(f"{kernel.__module__}.{kernel.__name__}: {', '.join(counts)}")
