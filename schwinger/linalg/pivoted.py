"""The slow way round for a tiny mass on a field with near-zero modes: pivoted LU of D itself.

It loses digits in proportion to the condition number of D, where the even block loses them to its square.
"""

import numpy as np
from scipy.sparse.linalg import splu

from schwinger.errors import NumericalError
from schwinger.lattice.dirac import dirac_matrix

SMALLEST_SINGULAR_VALUE = 1e-10
LARGEST_BACKWARD_ERROR = 1e-13


class PivotedLU:
    def __init__(self, links: np.ndarray, mass: float) -> None:
        matrix = dirac_matrix(links, mass)
        singular = NumericalError(
            f"D is singular to working precision on this field at mass {mass:g}; "
            f"use a mass of at least {SMALLEST_SINGULAR_VALUE:g}"
        )
        try:
            self._factors = splu(matrix)
        except RuntimeError:
            raise singular from None

        # Inverse iteration. D is normal, so the stretch of a vector rises towards 1 / (smallest singular value).
        solution = np.exp(1j * np.arange(matrix.shape[0]) ** 2)
        for _ in range(4):
            source = solution / np.abs(solution).max()
            solution = self.solve(source)
            largest = np.abs(solution).max()
            if mass < SMALLEST_SINGULAR_VALUE and not largest < 1 / SMALLEST_SINGULAR_VALUE:
                raise singular
            if not np.abs(matrix @ solution - source).max() <= LARGEST_BACKWARD_ERROR * (2 + mass) * largest:
                raise NumericalError(f"the LU factors of D are inaccurate on this field at mass {mass:g}")

    def log_det(self) -> float:
        return float(np.log(np.abs(self._factors.U.diagonal())).sum())

    def solve(self, sources: np.ndarray) -> np.ndarray:
        """D⁻¹ times the columns of `sources`."""
        return self._factors.solve(sources)
