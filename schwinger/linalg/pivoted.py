"""Sparse LU with pivoting, checked for accuracy. It is slow, but takes any matrix."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from schwinger.errors import NumericalError

SMALLEST_SINGULAR_VALUE = 1e-10
LARGEST_BACKWARD_ERROR = 1e-13
LARGEST_RESIDUAL = 1e-5  # for a source of size 1; it bounds the relative error of the smallest singular value


class PivotedLU:
    """Raises NumericalError where the answers would have too few digits. `name` stands for the matrix in messages."""

    def __init__(self, matrix: sparse.sparray, name: str, is_invertible: bool = False) -> None:
        singular = NumericalError(f"{name} is singular to working precision")
        try:
            self._factors = splu(sparse.csc_array(matrix, dtype=complex))
        except RuntimeError:
            raise singular from None

        # Inverse iteration: the stretch of a vector rises towards 1 / (smallest singular value).
        solution, norm = np.exp(1j * np.arange(matrix.shape[0]) ** 2), abs(matrix).sum(axis=1).max()
        for transpose, applied in [("N", matrix), ("H", matrix.conj().T)] * 2:
            source = solution / np.abs(solution).max()
            solution = self._factors.solve(source, transpose)
            largest = np.abs(solution).max()
            if not (is_invertible or largest < 1 / SMALLEST_SINGULAR_VALUE):
                raise singular
            # Even sound factors of n rows have a backward error of up to about n ε. That passes if it leaves digits.
            by_rounding = min(matrix.shape[0] * np.finfo(float).eps * norm * largest, LARGEST_RESIDUAL)
            limit = max(LARGEST_BACKWARD_ERROR * norm * largest, by_rounding)
            if not np.abs(applied @ solution - source).max() <= limit:
                raise NumericalError(f"{name} has no accurate LU factors")
        self.log_det = float(np.log(np.abs(self._factors.U.diagonal())).sum())

    def phase(self) -> complex:
        """det / |det|. A permutation is odd if its length and its number of cycles differ by an odd number."""
        pivots, size = self._factors.U.diagonal(), self._factors.shape[0]
        permutation = sparse.csr_array((np.ones(size), (self._factors.perm_r, self._factors.perm_c)))
        cycles = connected_components(permutation, return_labels=False)
        return (-1) ** (size - cycles) * complex(np.prod(pivots / np.abs(pivots)))

    def solve(self, sources: np.ndarray) -> np.ndarray:
        return self._factors.solve(np.asarray(sources, dtype=complex))
