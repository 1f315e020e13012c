"""Count the floating-point instructions in the sparse factorisation, by kind (x86-64)."""

import re
from collections import Counter

import numba
import numpy as np

from schwinger.linalg.ldu import LDU, factorise

ARITHMETIC = re.compile(r"^\s+v?(?:fn?m(?:add|sub)\d+|add|sub|mul|div)([ps])d\s.*?%([xyz]mm)", re.MULTILINE)

afresh = numba.jit(**factorise.targetoptions)(factorise.py_func)  # cached code cannot be inspected
ldu = LDU((4, 4))
afresh((1 + 0j, 1 + 0j), np.zeros((2, 32)), ldu.tiles, ldu.plan)
for (kind, register), count in Counter(ARITHMETIC.findall(afresh.inspect_asm(afresh.signatures[0]))).items():
    print(f"{count} {'vector' if kind == 'p' else 'scalar'} ({register})")
