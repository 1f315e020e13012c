"""The low end of the Dirac spectrum."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse

from schwinger.errors import InputError, NumericalError
from schwinger.lattice.gauge import as_links
from schwinger.lattice.neighbours import ODD
from schwinger.lattice.staggered.operator import massless_matrix
from schwinger.lattice.staggered.stencil import forward_couplings, split_hops
from schwinger.linalg.cholesky import Cholesky

SHIFT = 1e-7
TOLERANCE = 1e-11
ROUNDS_PER_WIDTH = 16
LARGEST_BLOCK = 2**24  # complex numbers


def lowest_eigenvalues(links: ArrayLike, count: int) -> np.ndarray:
    """The `count` smallest λ ≥ 0, rising, where the massless D has the pairs of eigenvalues ±iλ.

    They are the singular values of H. A block of vectors is iterated with (H†H + SHIFT)⁻¹, so that degenerate
    levels keep their multiplicity, and is widened while it converges too slowly.
    """
    links = as_links(links)
    size = links[0].size // 2
    if not 1 <= count <= size:
        raise InputError(f"this lattice has {size} pairs of Dirac eigenvalues, so {count} cannot be measured")
    hops = split_hops(links)
    hop, cholesky = massless_matrix(hops, ODD), Cholesky(links.shape[1:], 1 + SHIFT, forward_couplings(hops))
    rng = np.random.default_rng(0)
    vectors = np.empty((size, 0), dtype=complex)
    width = 2 * count + 8
    while size * min(width, size) <= LARGEST_BLOCK:
        if 2 * width >= size:
            return linalg.svdvals(hop.toarray())[::-1][:count]
        vectors = np.hstack([vectors, rng.normal(size=(size, width - vectors.shape[1]))])
        for _ in range(ROUNDS_PER_WIDTH):
            for _ in range(2):
                vectors = linalg.qr(cholesky.solve(vectors), mode="economic", check_finite=False)[0]
            values, vectors, errors = _ritz_pairs(hop, vectors)
            if errors[:count].max() < TOLERANCE:
                return values[:count]
        width *= 2
    raise NumericalError(f"the lowest {count} Dirac eigenvalues need more than {LARGEST_BLOCK // size} vectors")


def _ritz_pairs(hop: sparse.csc_array, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Singular values of H on the basis, which keeps small ones accurate, with their vectors and errors."""
    _, falling, rotation = linalg.svd(hop @ basis, full_matrices=False, check_finite=False)
    values, vectors = falling[::-1], basis @ rotation[::-1].conj().T
    residuals = np.linalg.norm(hop.conj().T @ (hop @ vectors) - vectors * values**2, axis=0)
    # λ² is off by at most the residual, and by about its square over the distance to the modes outside the block.
    gaps = np.maximum(values[-1] ** 2 - values**2, residuals + 1e-300)
    shifts = residuals**2 / gaps
    return values, vectors, np.minimum(values, shifts / (values + 1e-300))
