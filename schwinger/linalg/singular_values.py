"""The smallest singular values of a sparse matrix A, from solves with A†A.

Block Lanczos needs the fewest solves, but finds at most as many copies of a degenerate level as its block has vectors.
Where that could matter, as on a free field, inverse iteration on a wide block takes over.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg, sparse

from schwinger.errors import NumericalError

SHIFT = 1e-7
TOLERANCE = 1e-11
ROUNDS_PER_WIDTH = 16
LARGEST_DENSE = 96  # rows; up to here a full decomposition is the quicker way
LARGEST_BLOCK = 2**24  # complex numbers
LANCZOS_WIDTH = 4  # the factors solve for four vectors in the time of one
# Values that agree to this share of the largest wanted one count as a single level.
DEGENERATE = 1e-2

Solve = Callable[[np.ndarray], np.ndarray]


def smallest_singular_values(matrix: sparse.sparray, solve: Solve, count: int) -> np.ndarray:
    """The `count` smallest of a square matrix A, rising. `solve` applies (A†A + s)⁻¹, for a small s like SHIFT."""
    size = matrix.shape[0]
    most_vectors = min(8 * count + 64, size // 6 * LANCZOS_WIDTH)  # well short of the whole space
    if size > max(LARGEST_DENSE, 8 * count + 32) and size * most_vectors <= LARGEST_BLOCK:
        for vectors in _lanczos(solve, size, count, most_vectors):
            values, _, errors = _ritz_pairs(matrix, linalg.qr(vectors, mode="economic", check_finite=False)[0])
            if errors[:count].max() < TOLERANCE:
                if not _may_lack_copies(values, count):
                    return values[:count]
                break
    return _by_inverse_iteration(matrix, solve, count)


def _may_lack_copies(values: np.ndarray, count: int) -> bool:
    """Whether a level fills the whole Lanczos block."""
    spreads = values[LANCZOS_WIDTH - 1 : count] - values[: max(0, count + 1 - LANCZOS_WIDTH)]
    return bool(np.any(spreads <= DEGENERATE * values[count - 1] + TOLERANCE))


def _lanczos(solve: Solve, size: int, count: int, most_vectors: int) -> Iterator[np.ndarray]:
    """Ever better guesses, as columns, for the `count` leading eigenvectors of `solve` and for the next one."""
    rows = np.empty((most_vectors, size), dtype=complex)
    conjugates, projected = np.empty_like(rows), np.zeros((most_vectors, most_vectors), dtype=complex)
    block = np.random.default_rng(0).normal(size=(size, LANCZOS_WIDTH))
    for start in range(0, most_vectors, LANCZOS_WIDTH):
        end = start + LANCZOS_WIDTH
        rows[start:end] = np.linalg.qr(block)[0].T
        conjugates[start:end] = rows[start:end].conj()
        block = solve(rows[start:end].T).T
        # In exact arithmetic only the last two blocks overlap with the new one. The second pass removes rounding.
        for first in (max(0, start - LANCZOS_WIDTH), 0):
            overlaps = block @ conjugates[first:end].T
            block = block - overlaps @ rows[first:end]
            projected[first:end, start:end] += overlaps.T
        block = block.T
        if end >= 4 * count + 16 and end % (2 * LANCZOS_WIDTH) == 0:  # fewer vectors have seldom converged
            leading = end - count - 1, end - 1
            yield rows[:end].T @ linalg.eigh(projected[:end, :end], lower=False, subset_by_index=leading)[1]


def _by_inverse_iteration(matrix: sparse.sparray, solve: Solve, count: int) -> np.ndarray:
    """The block is widened while it converges too slowly."""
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
