"""The smallest singular values of a sparse matrix, by block inverse iteration."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse

from schwinger.errors import NumericalError

SHIFT = 1e-7
TOLERANCE = 1e-11
ROUNDS_PER_WIDTH = 16
LARGEST_DENSE = 96  # rows; up to here a full decomposition is the quicker way
LARGEST_BLOCK = 2**24  # complex numbers


def smallest_singular_values(
    matrix: sparse.sparray, solve: Callable[[np.ndarray], np.ndarray], count: int
) -> np.ndarray:
    """The `count` smallest of a square matrix A, rising. `solve` applies (A†A + SHIFT)⁻¹, or one like it.

    A whole block of vectors is iterated, so that degenerate levels keep their multiplicity, and it is widened while it
    converges too slowly.
    """
    size = matrix.shape[0]
    rng = np.random.default_rng(0)
    vectors = np.empty((size, 0), dtype=complex)
    width = 2 * count + 8
    while size * min(width, size) <= LARGEST_BLOCK:
        if size <= max(2 * width, LARGEST_DENSE):
            return linalg.svdvals(matrix.toarray())[::-1][:count]
        vectors = np.hstack([vectors, rng.normal(size=(size, width - vectors.shape[1]))])
        for _ in range(ROUNDS_PER_WIDTH):
            for _ in range(2):
                vectors = linalg.qr(solve(vectors), mode="economic", check_finite=False)[0]
            values, vectors, errors = _ritz_pairs(matrix, vectors)
            if errors[:count].max() < TOLERANCE:
                return values[:count]
        width *= 2
    raise NumericalError(f"the lowest {count} eigenvalues need more than {LARGEST_BLOCK // size} vectors")


def _ritz_pairs(matrix: sparse.sparray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Singular values on the basis, which keeps small ones accurate, with their vectors and errors."""
    _, falling, rotation = linalg.svd(matrix @ basis, full_matrices=False, check_finite=False)
    values, vectors = falling[::-1], basis @ rotation[::-1].conj().T
    residuals = np.linalg.norm(matrix.conj().T @ (matrix @ vectors) - vectors * values**2, axis=0)
    # λ² is off by at most the residual, and by about its square over the distance to the modes outside the block.
    gaps = np.maximum(values[-1] ** 2 - values**2, residuals + 1e-300)
    shifts = residuals**2 / gaps
    return values, vectors, np.minimum(values, shifts / (values + 1e-300))
