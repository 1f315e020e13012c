"""A polynomial close to log M, with M = m² + K² a block of D†D, whose trace is known exactly.

Polynomials are series in T_j(2K²/ceiling - 1) = T_2j(K/sqrt(ceiling)), so j passes over the links give the moment
v† T_2j v = 2 |T_j v|² - |v|².
"""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from schwinger.lattice.squared import DiracSquared


@lru_cache(maxsize=4096)
def log_coefficients(mass: float, floor: float, ceiling: float, degree: int) -> np.ndarray:
    """The series on [0, ceiling] of the polynomial that interpolates log(m² + K²) on [floor, ceiling]."""
    fitted = chebyshev.Chebyshev.interpolate(lambda square: np.log(mass**2 + square), degree, [floor, ceiling])
    return chebyshev.Chebyshev.interpolate(fitted, degree, [0, ceiling]).coef


def moments(squared: DiracSquared, vectors: np.ndarray, ceiling: float, degree: int) -> np.ndarray:
    """v† T_j(2K²/ceiling - 1) v for j = 0..degree, a row for each vector v."""
    gains = np.full(degree, 2 / np.sqrt(ceiling))
    gains[:1] /= 2
    norms = squared.recur(vectors, gains, np.full(degree, -1.0))
    return 2 * norms - norms[:, :1]


def _offsets(size: int, reach: int) -> np.ndarray:
    """Each coordinate's place in its block, when a ring is cut into blocks of even lengths above 2 `reach`."""
    blocks = max(1, size // (2 * reach + 2))
    starts = 2 * (np.arange(blocks + 1) * (size // 2) // blocks)
    return np.arange(size) - np.repeat(starts[:-1], np.diff(starts))


@lru_cache(maxsize=32)
def _places(shape: tuple[int, int], spins: int, reach: int) -> np.ndarray:
    sites = _offsets(shape[0], reach)[:, None] * shape[1] + _offsets(shape[1], reach)
    return (spins * sites[..., None] + np.arange(spins)).ravel()


def colours(squared: DiracSquared, reach: int) -> np.ndarray:
    """A number from 0 up for each entry of a vector. Entries of one colour are more than 2 `reach` hops apart."""
    spins = squared.blocks.size // math.prod(squared.shape)
    places = _places(squared.shape, spins, reach)[squared.blocks[0]]
    return np.cumsum(np.bincount(places) > 0)[places] - 1


def trace_moments(squared: DiracSquared, ceiling: float, degree: int) -> np.ndarray:
    """Tr T_j(2K²/ceiling - 1) on one block for j = 0..degree, exactly.

    Sources of one colour do not meet within `degree` hops, so one vector carries them all.
    """
    colour = colours(squared, degree)
    traces, first = np.zeros(degree + 1), 0
    for size in squared.batches(colour.max() + 1):
        traces += moments(squared, colour == np.arange(first, first + size)[:, None], ceiling, degree).sum(axis=0)
        first += size
    return traces
