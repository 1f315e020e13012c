"""What follows from D⁻¹, without a dense V x V matrix: the exact force, the condensate and the pion."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from schwinger.lattice.dirac import as_dirac
from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import SOURCES_AT_ONCE, Dirac, Factor
from schwinger.linalg.dissection import even_sites

LARGEST_VOLUME_WITH_ALL_SOURCES = 2048
SOURCES_ON_LARGE_LATTICES = 256


class LogDet(NamedTuple):
    value: float
    gradient: np.ndarray  # with respect to the links
    mass_derivative: float  # Tr D⁻¹


def log_det_with_derivatives(links: ArrayLike, mass: float) -> LogDet:
    """log det D and its exact first derivatives, from the entries of M⁻¹ that M has itself."""
    factor = as_dirac(mass).factor(as_links(links))
    return LogDet(factor.log_det, factor.gradient(), factor.trace())


def log_det_gradient(links: ArrayLike, mass: float | Dirac) -> np.ndarray:
    """d log |det D| / d links."""
    return as_dirac(mass).factor(as_links(links)).gradient()


def condensate(links: ArrayLike, mass: float | Dirac) -> float:
    """Re Tr D⁻¹ / V, for one operator."""
    links = as_links(links)
    return as_dirac(mass).factor(links).trace() / links[0].size


def pion_correlator(links: ArrayLike, mass: float | Dirac) -> np.ndarray:
    """C(t) = Σ_x |D⁻¹(source + (t, x), source)|², averaged over all sources or, on a large lattice, over some."""
    links, dirac = as_links(links), as_dirac(mass)
    if links[0].size > LARGEST_VOLUME_WITH_ALL_SOURCES:
        correlator = _correlator_from(dirac.factor(links), spread_sources(links.shape[1:]))
        return (correlator + np.roll(correlator[::-1], 1)) / 2
    # Even sources are the cheap ones. A shift by one site in x leaves D as it is and makes the odd sites even.
    fields, even = (links, np.roll(links, 1, axis=2)), even_sites(links.shape[1:])
    return np.mean([_correlator_from(dirac.factor(field), even) for field in fields], axis=0)


def spread_sources(shape: tuple[int, ...]) -> np.ndarray:
    """Even sites, in equal steps along t and golden-ratio steps along x.

    The ensemble is invariant under translations, so any fixed set of sources gives an unbiased mean.
    """
    time, space = shape
    numbers = np.arange(SOURCES_ON_LARGE_LATTICES)
    t = numbers * time // SOURCES_ON_LARGE_LATTICES
    pair = (numbers * (np.sqrt(5) - 1) / 2 % 1 * (space // 2)).astype(int)
    return t * space + 2 * pair + t % 2


def _correlator_from(factor: Factor, sites: np.ndarray) -> np.ndarray:
    (_, time, space), spins = factor.links.shape, factor.dirac.spins
    rows = (spins * sites[:, None] + np.arange(spins)).ravel()
    correlator = np.zeros(time)
    for block in np.split(rows, range(SOURCES_AT_ONCE, len(rows), SOURCES_AT_ONCE)):
        sources = np.zeros((spins * time * space, len(block)), dtype=complex)
        sources[block, np.arange(len(block))] = 1
        columns = factor.solve(sources).reshape(time, spins * space, -1)
        times = (np.arange(time)[:, None] + block // (spins * space)) % time
        correlator += np.take_along_axis(np.vecdot(columns, columns, axis=1).real, times, axis=0).sum(axis=1)
    return correlator / len(sites)
