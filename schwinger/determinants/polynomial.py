"""A polynomial close to log M, with M = m² + K² a block of D†D, whose trace is known exactly.

Polynomials are series in T_j(2K²/ceiling - 1) = T_2j(K/sqrt(ceiling)), so j passes over the links give the moment
v† T_2j v = 2 |T_j v|² - |v|².
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from schwinger.linalg.krylov import SquaredOperator


@lru_cache(maxsize=4096)
def log_coefficients(mass: float, floor: float, ceiling: float, degree: int) -> np.ndarray:
    """The series on [0, ceiling] of the polynomial that interpolates log(m² + K²) on [floor, ceiling]."""
    fitted = chebyshev.Chebyshev.interpolate(lambda square: np.log(mass**2 + square), degree, [floor, ceiling])
    return chebyshev.Chebyshev.interpolate(fitted, degree, [0, ceiling]).coef


def moments(squared: SquaredOperator, vectors: np.ndarray, ceiling: float, degree: int) -> np.ndarray:
    """v† T_j(2K²/ceiling - 1) v for j = 0..degree, a row for each vector v."""
    gains = np.full(degree, 2 / np.sqrt(ceiling))
    gains[:1] /= 2
    norms = squared.recur(vectors, gains, np.full(degree, -1.0))
    return 2 * norms - norms[:, :1]


def trace_moments(squared: SquaredOperator, ceiling: float, degree: int) -> np.ndarray:
    """Tr T_j(2K²/ceiling - 1) on one block for j = 0..degree, exactly.

    A trace needs a source on every site. The sites are coloured so that sources of one colour are too far apart to meet
    within `degree` hops. One vector can then carry all the sources of a colour.
    """
    colour = squared.colours(degree)
    traces, first = np.zeros(degree + 1), 0
    for size in squared.batches(colour.max() + 1):
        traces += moments(squared, colour == np.arange(first, first + size)[:, None], ceiling, degree).sum(axis=0)
        first += size
    return traces
