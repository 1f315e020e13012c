"""A polynomial close to log(D†D), whose trace on the even sites is known exactly.

Polynomials are series in T_j(2K²/ceiling - 1) = T_2j(K/sqrt(ceiling)), so j passes over the links give the moment
v† T_2j v = 2 |T_j v|² - |v|².
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from schwinger.lattice.staggered.hopping import EVEN, Hopping, sites_by_parity


@lru_cache(maxsize=4096)
def log_coefficients(mass: float, floor: float, ceiling: float, degree: int) -> np.ndarray:
    """The series on [0, ceiling] of the polynomial that interpolates log(m² + K²) on [floor, ceiling]."""
    fitted = chebyshev.Chebyshev.interpolate(lambda square: np.log(mass**2 + square), degree, [floor, ceiling])
    return chebyshev.Chebyshev.interpolate(fitted, degree, [0, ceiling]).coef


def moments(hopping: Hopping, vectors: np.ndarray, ceiling: float, degree: int) -> np.ndarray:
    """v† T_j(2K²/ceiling - 1) v for j = 0..degree, a row for each even-site vector v."""
    gains = np.full(degree, 2 / np.sqrt(ceiling))
    gains[:1] /= 2
    norms = hopping.norms(vectors, gains, np.full(degree, -1.0))
    return 2 * norms - norms[:, :1]


def _offsets(size: int, reach: int) -> np.ndarray:
    """Each coordinate's place in its block, when a ring is cut into blocks of even lengths above 2 `reach`."""
    blocks = max(1, size // (2 * reach + 2))
    starts = 2 * (np.arange(blocks + 1) * (size // 2) // blocks)
    return np.arange(size) - np.repeat(starts[:-1], np.diff(starts))


@lru_cache(maxsize=32)
def colours(shape: tuple[int, int], reach: int) -> np.ndarray:
    """A number from 0 up for each even site, such that sites of one colour are more than 2 `reach` hops apart."""
    places = _offsets(shape[0], reach)[:, None] * shape[1] + _offsets(shape[1], reach)
    return np.unique(places.ravel()[sites_by_parity(shape)[EVEN]], return_inverse=True)[1]


def trace_moments(hopping: Hopping, ceiling: float, degree: int) -> np.ndarray:
    """Tr T_j(2K²/ceiling - 1) on the even sites for j = 0..degree, exactly.

    Sources of one colour do not meet within `degree` hops, so one vector carries them all.
    """
    colour = colours(hopping.shape, degree)
    traces, first = np.zeros(degree + 1), 0
    for size in hopping.batches(colour.max() + 1):
        traces += moments(hopping, colour == np.arange(first, first + size)[:, None], ceiling, degree).sum(axis=0)
        first += size
    return traces
