"""Kernels for three-term recurrences in the hopping matrix K, for WIDTH vectors in each pass over the links.

K joins sites of opposite parity, so a vector that starts on one parity changes sides at every step, and a step
overwrites the vector before last. `work` holds those two: row 2 (parity N + site) has the real parts of all lanes
and the next row the imaginary parts. `neighbours` and `hops` are described in hopping.py.
"""

import numpy as np

from schwinger.estimators.lanes import WIDTH, load, spread, store
from schwinger.jit import kernel

# Rows of `scalars`, which has one number per lane.
GAIN, KEEP, NORM, SUM, GAP, SCALAR_ROWS = range(6)


@kernel()
def _start(vectors: np.ndarray, first: int, parity: int, work: np.ndarray, scalars: np.ndarray) -> None:
    """Put WIDTH vectors from `first` on, or zeros where they run out, into `work`, and their squared norms in NORM."""
    count, sites = vectors.shape
    for row in range(4 * sites):
        store(work, row, spread(0.0))
    for site in range(sites):
        row = 2 * (parity * sites + site)
        for lane in range(min(WIDTH, count - first)):
            work[row, lane] = vectors[first + lane, site].real
            work[row + 1, lane] = vectors[first + lane, site].imag
    norm = spread(0.0)
    for row in range(2 * parity * sites, 2 * (parity + 1) * sites):
        norm = norm + load(work, row) * load(work, row)
    store(scalars, NORM, norm)


@kernel()
def hop(neighbours: np.ndarray, hops: np.ndarray, parity: int, work: np.ndarray, scalars: np.ndarray) -> None:
    """x[parity] ← GAIN K x[other parity] + KEEP x[parity], with its squared norm in NORM."""
    sites = np.uint64(len(hops) // 2)
    gain, keep, norm = load(scalars, GAIN), load(scalars, KEEP), spread(0.0)
    begin = np.uint64(parity) * sites  # unsigned, so that numba need not allow for negative indices
    for site in range(begin, begin + sites):
        real = imag = spread(-0.0)  # adding -0.0 changes nothing, so the compiler drops it
        for direction in range(4):
            row = 2 * neighbours[site, direction]
            cos, sin = spread(hops[site, direction].real), spread(hops[site, direction].imag)
            x, y = load(work, row), load(work, row + 1)
            real = real + cos * x - sin * y
            imag = imag + cos * y + sin * x
        row = 2 * np.int64(site)
        real = gain * real + keep * load(work, row)
        imag = gain * imag + keep * load(work, row + 1)
        store(work, row, real)
        store(work, row + 1, imag)
        norm = norm + real * real + imag * imag
    store(scalars, NORM, norm)


@kernel()
def recur(
    neighbours: np.ndarray,
    hops: np.ndarray,
    vectors: np.ndarray,
    gains: np.ndarray,
    keeps: np.ndarray,
    work: np.ndarray,
    scalars: np.ndarray,
    norms: np.ndarray,
    last: np.ndarray,
) -> None:
    """x_(j+1) = gains[j] K x_j + keeps[j] x_(j-1) from each even-site vector x_0.

    Writes |x_j|² to norms[vector, j], and the last even-site x_j to `last`, unless that is empty.
    """
    for first in range(0, len(vectors), WIDTH):
        lanes = min(WIDTH, len(vectors) - first)
        _start(vectors, first, 0, work, scalars)
        for step in range(len(gains) + 1):
            if step:
                store(scalars, GAIN, spread(gains[step - 1]))
                store(scalars, KEEP, spread(keeps[step - 1]))
                hop(neighbours, hops, step % 2, work, scalars)
            for lane in range(lanes):
                norms[first + lane, step] = scalars[NORM, lane]
        for lane in range(min(lanes, len(last))):
            for site in range(vectors.shape[1]):
                last[first + lane, site] = complex(work[2 * site, lane], work[2 * site + 1, lane])


@kernel()
def extend_fractions(roots: np.ndarray, fractions: np.ndarray, scalars: np.ndarray) -> None:
    """Add the level a = NORM to the continued fraction 1/(t + a_1/(t + a_2/(t + ...))) at each t in `roots`.

    Its convergents are the partial sums of an alternating series. Row 2j of `fractions` has the inverse of the ratio
    of successive denominators, and row 2j + 1 the size of the latest term. GAP is set to the sum of those sizes.
    """
    level, gap = load(scalars, NORM), spread(0.0)
    for node in range(len(roots)):
        quotient = level * load(fractions, 2 * node)
        inverse = spread(1.0) / (spread(roots[node]) + quotient)
        term = load(fractions, 2 * node + 1) * quotient * inverse + spread(1e-100)  # never a slow subnormal
        store(fractions, 2 * node, inverse)
        store(fractions, 2 * node + 1, term)
        gap = gap + term
    store(scalars, GAP, gap)


@kernel()
def lanczos(
    neighbours: np.ndarray,
    hops: np.ndarray,
    vectors: np.ndarray,
    parity: int,
    roots: np.ndarray,
    weights: np.ndarray,
    tolerance: float,
    step_limit: int,
    work: np.ndarray,
    scalars: np.ndarray,
    fractions: np.ndarray,
    values: np.ndarray,
) -> int:
    """values = Σ_j weights[j] v† K² / (roots[j]² + K²) v for each vector v, to within `tolerance`.

    Lanczos on K has no diagonal coefficients, and its β² are the levels of the continued fraction of
    v† t / (t² + K²) v. Successive convergents are the Gauss and the Gauss-Radau rule for K², with the fixed node
    at zero. They lie on either side of the truth, so their midpoint errs by at most half the GAP.

    Returns the number of passes over the links, or -1 if some vector needed more than `step_limit`.
    """
    passes = 0
    size = np.empty(WIDTH)  # of the latest vector, which `work` holds unnormalised
    for first in range(0, len(vectors), WIDTH):
        _start(vectors, first, parity, work, scalars)
        for node in range(len(roots)):
            store(fractions, 2 * node, spread(1 / roots[node]))
            store(fractions, 2 * node + 1, spread(weights[node]) * load(scalars, NORM))
        store(scalars, SUM, spread(0.0))
        for lane in range(WIDTH):
            size[lane] = np.inf
        sign, step, converged = -1.0, 0, False
        while not converged:
            if step == step_limit:
                return -1
            for lane in range(WIDTH):
                beta = np.sqrt(scalars[NORM, lane])
                scalars[KEEP, lane] = -beta / size[lane]
                size[lane] = beta if beta > 0 else np.inf  # an exhausted Krylov space gives zeros from here on
                scalars[GAIN, lane] = 1 / size[lane]
            sign, step, converged = -sign, step + 1, True
            hop(neighbours, hops, (parity + step) % 2, work, scalars)
            extend_fractions(roots, fractions, scalars)
            for lane in range(WIDTH):
                scalars[SUM, lane] += sign * scalars[GAP, lane]
                converged &= scalars[GAP, lane] <= 2 * tolerance
        for lane in range(min(WIDTH, len(vectors) - first)):
            values[first + lane] = scalars[SUM, lane] - sign * scalars[GAP, lane] / 2
        passes += step
    return passes
