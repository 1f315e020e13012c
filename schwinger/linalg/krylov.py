"""Kernels for three-term recurrences in the hopping matrix K, for WIDTH vectors in each pass over the links.

K joins sites of opposite parity, so a vector that starts on one parity changes sides at every step, and a step
overwrites the vector before last. `work` holds those two. Each parity has T + 2 time slices of L/2 sites, the
first and last being copies from across the boundary, and each site has a row of real and a row of imaginary parts.

The kernels apply 2K in the gauge where its temporal hops are 1, and leave the vectors unnormalised. Together that
takes a site from 22 multiplications to 12.
"""

from typing import NamedTuple

import numpy as np

from schwinger.jit import kernel
from schwinger.linalg.lanes import WIDTH, load, spread, store, zero_rows

empty_rows = zero_rows

# Rows of `scalars`, which has one number per lane.
KEEP, NORM, LEVEL, SCALE, SUM, GAP, SCALAR_ROWS = range(7)


class Operator(NamedTuple):
    gauge: np.ndarray  # (2, V/2), by parity: vectors are divided by it on the way in
    sideways: np.ndarray  # (T, L + 1): the entry of 2K in row (t, x - 1) and column (t, x)
    seam: np.ndarray  # (L,): the entry in row (T - 1, x) and column (0, x)
    work: np.ndarray
    scalars: np.ndarray


@kernel(inline="always")
def _rotate(work: np.ndarray, source: int, phase: complex, target: int) -> None:
    cos, sin, real, imag = spread(phase.real), spread(phase.imag), load(work, source), load(work, source + 1)
    store(work, target, cos * real - sin * imag)
    store(work, target + 1, cos * imag + sin * real)


@kernel()
def _start(operator: Operator, vectors: np.ndarray, first: int, parity: int) -> None:
    """Put WIDTH vectors from `first` on, or zeros where they run out, into `work`, and their squared norms in NORM."""
    gauge, _, seam, work, scalars = operator
    for row in range(len(work)):
        store(work, row, spread(0.0))
    begin = parity * (len(work) // 2) + len(seam)
    for lane in range(min(WIDTH, len(vectors) - first)):
        for site in range(vectors.shape[1]):
            place = np.uint64(begin + 2 * site)
            work[place, lane] = vectors[first + lane, site].real
            work[place + np.uint64(1), lane] = vectors[first + lane, site].imag
    norm = spread(0.0)
    for site in range(vectors.shape[1]):
        here = begin + 2 * site
        norm = norm + load(work, here) * load(work, here) + load(work, here + 1) * load(work, here + 1)
        _rotate(work, here, gauge[parity, site].conjugate(), here)
    store(scalars, NORM, norm)


@kernel()
def _rescale(operator: Operator) -> None:
    for row in range(len(operator.work)):
        store(operator.work, row, load(operator.scalars, SCALE) * load(operator.work, row))


@kernel()
def hop(sideways: np.ndarray, seam: np.ndarray, parity: int, work: np.ndarray, scalars: np.ndarray) -> None:
    """x[parity] ← 2K x[other parity] + KEEP x[parity], with its squared norm in NORM."""
    time, space = len(sideways), len(seam)  # a time slice takes `space` rows
    target, source = parity * (len(work) // 2) + space, (1 - parity) * (len(work) // 2) + space
    for row in range(0, space, 2):
        _rotate(work, source + row, seam[row + 1 - parity], source + time * space + row)
        _rotate(work, source + (time - 1) * space + row, seam[row + parity].conjugate(), source - space + row)
    keep = load(scalars, KEEP)
    real_norm = imag_norm = spread(0.0)  # one sum would wait for each addition in turn
    for t in range(time):
        shift = (t + parity) % 2  # the site in `row` has x = row + shift
        left = source if shift else source + space - 2
        left_real, left_imag = load(work, left), load(work, left + 1)
        for row in range(0, space, 2):
            below, above = source + row - space, source + row + space
            real = load(work, below) + load(work, above) + keep * load(work, target + row)
            imag = load(work, below + 1) + load(work, above + 1) + keep * load(work, target + row + 1)

            phase = sideways[np.uint64(t), np.uint64(row + shift)]  # unsigned, or numba allows for negative indices
            cos, sin = spread(phase.real), spread(phase.imag)
            real = real + cos * left_real + sin * left_imag
            imag = imag + cos * left_imag - sin * left_real

            right = source + (row + 2 * shift if row + 2 * shift < space else 0)
            left_real, left_imag = load(work, right), load(work, right + 1)  # it is left of the next site
            phase = sideways[np.uint64(t), np.uint64(row + shift + 1)]
            cos, sin = spread(phase.real), spread(phase.imag)
            real = real + cos * left_real - sin * left_imag
            imag = imag + cos * left_imag + sin * left_real

            store(work, target + row, real)
            store(work, target + row + 1, imag)
            real_norm, imag_norm = real_norm + real * real, imag_norm + imag * imag
        target, source = target + space, source + space
    store(scalars, NORM, real_norm + imag_norm)


@kernel()
def recur(
    operator: Operator,
    vectors: np.ndarray,
    parity: int,
    gains: np.ndarray,
    keeps: np.ndarray,
    norms: np.ndarray,
    last: np.ndarray,
) -> None:
    """x_(j+1) = gains[j] K x_j + keeps[j] x_(j-1) from each vector x_0.

    Writes |x_j|² to norms[vector, j]. After an even number of steps x_j goes to `last`, unless that is empty.
    """
    gauge, sideways, seam, work, scalars = operator
    for first in range(0, len(vectors), WIDTH):
        lanes = min(WIDTH, len(vectors) - first)
        _start(operator, vectors, first, parity)
        factor = previous = 1.0  # x_j and x_(j-1) over what `work` holds
        for step in range(len(gains) + 1):
            if step:
                following = factor * gains[step - 1] / 2
                store(scalars, KEEP, spread(keeps[step - 1] * previous / following))
                hop(sideways, seam, (parity + step) % 2, work, scalars)
                previous, factor = factor, following
            for lane in range(lanes):
                norms[first + lane, step] = factor * factor * scalars[NORM, lane]
            if not 1e-50 < abs(factor) < 1e50:
                store(scalars, SCALE, spread(factor))
                _rescale(operator)
                previous, factor = previous / factor, 1.0
        for lane in range(min(lanes, len(last))):
            for site in range(vectors.shape[1]):
                row = parity * (len(work) // 2) + len(seam) + 2 * site
                last[first + lane, site] = factor * gauge[parity, site] * complex(work[row, lane], work[row + 1, lane])


@kernel()
def extend_fractions(roots: np.ndarray, count: int, fractions: np.ndarray, scalars: np.ndarray) -> None:
    """Add a = LEVEL to the continued fraction 1/(t + a_1/(t + a_2/(t + ...))) at each t of the first `count` roots.

    Its convergents are the partial sums of an alternating series. Row 2j of `fractions` has the inverse of the ratio
    of successive denominators, and row 2j + 1 the size of the latest term. GAP is set to the sum of those sizes.
    """
    level, gap = load(scalars, LEVEL), spread(0.0)
    for node in range(count):
        quotient = level * load(fractions, 2 * node)
        inverse = spread(1.0) / (spread(roots[node]) + quotient)
        term = load(fractions, 2 * node + 1) * quotient * inverse + spread(1e-100)  # never a slow subnormal
        store(fractions, 2 * node, inverse)
        store(fractions, 2 * node + 1, term)
        gap = gap + term
    store(scalars, GAP, gap)


@kernel(inline="always")
def _all_below(rows: np.ndarray, row: int, limit: float) -> bool:
    below = True
    for lane in range(WIDTH):
        below &= rows[row, lane] <= limit
    return below


@kernel()
def _keep_in_range(operator: Operator) -> None:
    """Normalise the latest vector, and scale the one before it alike, if a lane nears the end of the floats."""
    scalars, safe = operator.scalars, True
    for lane in range(WIDTH):
        safe &= scalars[NORM, lane] == 0 or 1e-100 < scalars[NORM, lane] < 1e100
    if not safe:
        for lane in range(WIDTH):
            if scalars[NORM, lane] == 0:
                scalars[SCALE, lane] = 1.0
            else:
                scalars[SCALE, lane], scalars[NORM, lane] = 1 / np.sqrt(scalars[NORM, lane]), 1.0
        _rescale(operator)


@kernel()
def lanczos(
    operator: Operator,
    vectors: np.ndarray,
    parity: int,
    roots: np.ndarray,
    weights: np.ndarray,
    offset: float,
    tolerance: float,
    step_limit: int,
    fractions: np.ndarray,
    values: np.ndarray,
) -> int:
    """values = v† [offset + Σ_j weights[j] K² / (roots[j]² + K²)] v for each vector v, to within `tolerance`.

    Lanczos on K has no diagonal coefficients, and its β² are the levels of the continued fraction of
    v† t / (t² + K²) v. Successive convergents are the Gauss and the Gauss-Radau rule for K², with the fixed node
    at zero. They lie on either side of the truth, so the Gauss rule errs by at most the GAP between them.

    Returns the number of passes over the links, or -1 if some vector needed more than `step_limit`.
    """
    _, sideways, seam, work, scalars = operator
    passes = 0
    for first in range(0, len(vectors), WIDTH):
        _start(operator, vectors, first, parity)
        for node in range(len(roots)):
            store(fractions, 2 * node, spread(1 / roots[node]))
            store(fractions, 2 * node + 1, spread(weights[node]) * load(scalars, NORM))
        store(scalars, SUM, spread(offset) * load(scalars, NORM))
        store(scalars, KEEP, spread(0.0))
        unfinished = len(roots)  # the fractions of large roots converge early
        for step in range(1, step_limit + 1):
            previous_norm = load(scalars, NORM) + spread(1e-300)  # an exhausted Krylov space gives zeros from here on
            hop(sideways, seam, (parity + step) % 2, work, scalars)
            ratio = load(scalars, NORM) / previous_norm
            store(scalars, KEEP, spread(-1.0) * ratio)
            store(scalars, LEVEL, spread(0.25) * ratio)
            extend_fractions(roots, unfinished, fractions, scalars)
            store(scalars, SUM, load(scalars, SUM) + spread(1.0 if step % 2 else -1.0) * load(scalars, GAP))
            if _all_below(scalars, GAP, 0.99 * tolerance):
                break
            while _all_below(fractions, 2 * unfinished - 1, 0.01 * tolerance / len(roots)):
                unfinished -= 1
            _keep_in_range(operator)
        else:
            return -1
        for lane in range(min(WIDTH, len(vectors) - first)):
            values[first + lane] = scalars[SUM, lane] + (0.0 if step % 2 else scalars[GAP, lane])
        passes += step
    return passes
