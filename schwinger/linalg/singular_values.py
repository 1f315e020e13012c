"""The smallest singular values of a sparse matrix A, from solves with A†A.

Block Lanczos needs the fewest solves, but finds at most as many copies of a degenerate level as its block has vectors.
Where that could matter, as on a free field, inverse iteration on a wide block takes over.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
from scipy import linalg, sparse

from schwinger.errors import NumericalError
from schwinger.jit import FAST_MATH, kernel

SHIFT = 1e-7
TOLERANCE = 1e-11
SMALLEST_FROM_SQUARE = 1e-3  # rounding moves a square by about 1e-15, and so this value by less than the tolerance
ROUNDS_PER_WIDTH = 16
LARGEST_DENSE = 96  # rows; up to here a full decomposition is the quicker way
LARGEST_BLOCK = 2**24  # complex numbers
LANCZOS_WIDTH = 4  # the factors solve for four vectors in the time of one
# Values that agree to this share of the largest wanted one count as a single level.
DEGENERATE = 1e-2

Solve = Callable[[np.ndarray], np.ndarray]


def is_small(size: int, count: int) -> bool:
    """Whether a full decomposition is the quicker way to `count` values of a matrix with `size` rows."""
    return size <= max(LARGEST_DENSE, 8 * count + 32)


def smallest_of_dense(matrix: np.ndarray, count: int) -> np.ndarray:
    return np.linalg.svd(matrix, compute_uv=False)[::-1][:count]


def smallest_singular_values(
    matrix: Callable[[], sparse.sparray], size: int, solve: Solve, shift: float, count: int
) -> np.ndarray:
    """The `count` smallest of a square matrix A, rising. `solve` applies (A†A + shift)⁻¹, for a shift like SHIFT.

    Lanczos' own values are squares, in which a small one has lost its digits. Only then is A itself built.
    """
    most_vectors = min(8 * count + 64, size // 6 * LANCZOS_WIDTH)  # well short of the whole space
    if not is_small(size, count) and size * most_vectors <= LARGEST_BLOCK:
        for leading, bounds, vectors in _lanczos(solve, size, count, most_vectors):
            values = np.sqrt(np.maximum(1 / leading - shift, 0))
            errors = bounds / (2 * leading**2 * np.maximum(values, SMALLEST_FROM_SQUARE))
            if errors[:count].max() < TOLERANCE and values[0] < SMALLEST_FROM_SQUARE:
                values, _, errors = _ritz_pairs(matrix(), linalg.qr(vectors(), mode="economic", check_finite=False)[0])
            if errors[:count].max() < TOLERANCE:
                if not _may_lack_copies(values, count):
                    return values[:count]
                break
    return _by_inverse_iteration(matrix(), solve, count)


def _may_lack_copies(values: np.ndarray, count: int) -> bool:
    """Whether a level fills the whole Lanczos block."""
    spreads = values[LANCZOS_WIDTH - 1 : count] - values[: max(0, count + 1 - LANCZOS_WIDTH)]
    return bool(np.any(spreads <= DEGENERATE * values[count - 1] + TOLERANCE))


def _lanczos(
    solve: Solve, size: int, count: int, most_vectors: int
) -> Iterator[tuple[np.ndarray, np.ndarray, Callable[[], np.ndarray]]]:
    """Ever better guesses for the `count` leading eigenvalues of `solve` and for the next one.

    With them come their errors, and a function that gives their vectors as columns.
    """
    rows = np.empty((most_vectors + LANCZOS_WIDTH, size), dtype=complex)
    projected = np.zeros((len(rows), len(rows)), dtype=complex)
    rows[:LANCZOS_WIDTH] = _first_block(size)
    for end in range(LANCZOS_WIDTH, most_vectors + 1, LANCZOS_WIDTH):
        rows[end : end + LANCZOS_WIDTH] = solve(rows[end - LANCZOS_WIDTH : end].T).T
        _orthonormalise(rows, end, projected)
        if end >= 4 * count + 16 and end % (2 * LANCZOS_WIDTH) == 0:  # fewer vectors have seldom converged
            values, vectors = linalg.eigh(
                projected[:end, :end], lower=False, subset_by_index=(end - count - 1, end - 1), check_finite=False
            )
            values, vectors = values[::-1], vectors[:, ::-1]
            residuals = np.linalg.norm(projected[end : end + LANCZOS_WIDTH, :end] @ vectors, axis=0)
            # A value is off by at most its residual, and by about its square over the distance to the other modes.
            errors = residuals**2 / np.maximum(values - values[-1], residuals + 1e-300)
            yield values, errors, partial(np.matmul, rows[:end].T, vectors)


@lru_cache(maxsize=2)
def _first_block(size: int) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(0).normal(size=(size, LANCZOS_WIDTH)))[0].T


@kernel(fastmath=FAST_MATH)
def _orthonormalise(rows: np.ndarray, end: int, projected: np.ndarray) -> None:
    """Make the block of rows after `end` orthonormal, and orthogonal to those before. `projected` gets the factors."""
    start, block = end - LANCZOS_WIDTH, rows[end : end + LANCZOS_WIDTH]
    # In exact arithmetic only the last two blocks overlap with the new one. The second pass removes rounding.
    for first in (max(0, start - LANCZOS_WIDTH), 0):
        overlaps = (block.conj() @ rows[first:end].T).conj()
        block -= overlaps @ rows[first:end]
        projected[first:end, start:end] += overlaps.T
    for k in range(LANCZOS_WIDTH):
        row = block[k]
        for j in range(2 * k):  # twice, since one small eigenvalue makes all four rows nearly parallel
            other = block[j % k]
            overlap = np.vdot(other, row)
            projected[end + j % k, start + k] += overlap
            for n in range(len(row)):
                row[n] -= overlap * other[n]
        norm = np.sqrt(np.vdot(row, row).real)
        projected[end + k, start + k] = norm
        row *= 1 / max(norm, 1e-150)


def _by_inverse_iteration(matrix: sparse.sparray, solve: Solve, count: int) -> np.ndarray:
    """The block is widened while it converges too slowly."""
    size = matrix.shape[0]
    rng = np.random.default_rng(0)
    vectors = np.empty((size, 0), dtype=complex)
    width = 2 * count + 8
    while size * min(width, size) <= LARGEST_BLOCK:
        if size <= max(2 * width, LARGEST_DENSE):
            return smallest_of_dense(matrix.toarray(), count)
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
