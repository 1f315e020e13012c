"""What follows from D⁻¹, without a dense V x V matrix: the exact force, the condensate and the pion."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.determinant import factorise_if_safe
from schwinger.lattice.dirac import as_mass, even_sites, hopping_terms
from schwinger.lattice.gauge import as_links
from schwinger.lattice.staggered.stencil import gradient_from_inverse, split_hops
from schwinger.linalg.cholesky import cholesky_for
from schwinger.linalg.pivoted import PivotedLU

LARGEST_VOLUME_WITH_ALL_SOURCES = 2048
SOURCES_ON_LARGE_LATTICES = 256
SOURCES_AT_ONCE = 32


class LogDet(NamedTuple):
    value: float
    gradient: np.ndarray  # with respect to the links
    mass_derivative: float  # Tr D⁻¹


def log_det_with_derivatives(links: ArrayLike, mass: float) -> LogDet:
    """log det D and its exact first derivatives, from the entries of M⁻¹ that M has itself."""
    links, mass = as_links(links), as_mass(mass)
    hops, cholesky = split_hops(links), cholesky_for(links.shape[1:])
    with cholesky.lock:
        value = factorise_if_safe(cholesky, hops, mass)
        if value is not None:
            trace, inverse = cholesky.selected_inverse()
            return LogDet(value, gradient_from_inverse(hops, inverse), 2 * mass * trace)
    return _pivoted_derivatives(links, mass)


def log_det_gradient(links: ArrayLike, mass: float) -> np.ndarray:
    """d log det D / d links."""
    return log_det_with_derivatives(links, mass).gradient


def condensate(links: ArrayLike, mass: float) -> float:
    """Tr D⁻¹ / V, for one staggered field."""
    derivatives = log_det_with_derivatives(links, mass)
    return derivatives.mass_derivative / derivatives.gradient[0].size


def pion_correlator(links: ArrayLike, mass: float) -> np.ndarray:
    """C(t) = Σ_x |D⁻¹(source + (t, x), source)|², averaged over all sources or, on a large lattice, over some."""
    links, mass = as_links(links), as_mass(mass)
    shape = links.shape[1:]
    if links[0].size <= LARGEST_VOLUME_WITH_ALL_SOURCES:
        # A shift by one site in x leaves D as it is and makes the odd sites even.
        shifted = np.roll(links, 1, axis=2)
        correlator = np.mean([_correlator_from(field, mass, even_sites(shape)) for field in (links, shifted)], axis=0)
    else:
        correlator = _correlator_from(links, mass, spread_sources(shape))
    return (correlator + np.roll(correlator[::-1], 1)) / 2


def spread_sources(shape: tuple[int, ...]) -> np.ndarray:
    """Even sites, in equal steps along t and golden-ratio steps along x.

    The ensemble is invariant under translations, so any fixed set of sources gives an unbiased mean.
    """
    time, space = shape
    numbers = np.arange(SOURCES_ON_LARGE_LATTICES)
    t = numbers * time // SOURCES_ON_LARGE_LATTICES
    pair = (numbers * (np.sqrt(5) - 1) / 2 % 1 * (space // 2)).astype(int)
    return t * space + 2 * pair + t % 2


def _correlator_from(links: np.ndarray, mass: float, sources: np.ndarray) -> np.ndarray:
    _, time, space = links.shape
    correlator = np.zeros(time)
    for block, slices in _slice_norms(links, mass, sources):
        times = (np.arange(time)[:, None] + block // space) % time
        correlator += np.take_along_axis(slices, times, axis=0).sum(axis=1)
    return correlator / len(sources)


def _slice_norms(links: np.ndarray, mass: float, sources: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of even sources, each with Σ_x |D⁻¹((t, x), source)|² as [t, source]."""
    _, time, space = links.shape
    cholesky = cholesky_for((time, space))
    with cholesky.lock:
        if factorise_if_safe(cholesky, split_hops(links), mass) is not None:
            hops = hopping_terms(links)
            for block in _blocks(sources):
                solutions = cholesky.solve(_point_sources(time * space // 2, block // 2))
                yield block, _slice_norms_from_even(hops, mass, solutions)
            return
    factors = PivotedLU(links, mass)
    for block in _blocks(sources):
        columns = factors.solve(_point_sources(time * space, block))
        yield block, (np.abs(columns) ** 2).reshape(time, space, -1).sum(axis=1)


@kernel(fastmath=FAST_MATH)
def _slice_norms_from_even(hops: np.ndarray, mass: float, solutions: np.ndarray) -> np.ndarray:
    """With X = M⁻¹ source, the propagator is m X on even sites and -H X on odd ones."""
    _, time, space = hops.shape
    norms = np.zeros((time, solutions.shape[1]))
    for t in range(time):
        later, earlier = (t + 1) % time, (t + time - 1) % time
        for x in range(1 - t % 2, space, 2):
            right, left = (x + 1) % space, (x + space - 1) % space
            up, down = hops[0, t, x], hops[0, earlier, x].conjugate()
            across, back = hops[1, t, x], hops[1, t, left].conjugate()
            above, below = solutions[(later * space + x) // 2], solutions[(earlier * space + x) // 2]
            ahead, behind = solutions[(t * space + right) // 2], solutions[(t * space + left) // 2]
            for k in range(solutions.shape[1]):
                odd = up * above[k] - down * below[k] + across * ahead[k] - back * behind[k]
                even = ahead[k].real * ahead[k].real + ahead[k].imag * ahead[k].imag
                norms[t, k] += odd.real * odd.real + odd.imag * odd.imag + mass * mass * even
    return norms


def _pivoted_derivatives(links: np.ndarray, mass: float) -> LogDet:
    """d log det D / d links_mu(n) = -2 Im[h_mu(n) D⁻¹(n + mu, n)], and Tr D⁻¹ = m Σ |D⁻¹|², which cannot cancel."""
    factors = PivotedLU(links, mass)
    volume = links[0].size
    sites = np.arange(volume)
    ahead = np.stack([np.roll(sites.reshape(links[0].shape), -1, axis=mu).ravel() for mu in range(2)])
    along_links, trace = np.empty((2, volume), dtype=complex), 0.0
    for block in _blocks(sites):
        columns = factors.solve(_point_sources(volume, block))
        along_links[:, block] = columns[ahead[:, block], np.arange(len(block))]
        trace += float(np.sum(np.abs(np.sqrt(mass) * columns) ** 2))
    return LogDet(factors.log_det(), -2 * (hopping_terms(links) * along_links.reshape(links.shape)).imag, trace)


def _blocks(sources: np.ndarray) -> list[np.ndarray]:
    return [sources[start : start + SOURCES_AT_ONCE] for start in range(0, len(sources), SOURCES_AT_ONCE)]


def _point_sources(size: int, rows: np.ndarray) -> np.ndarray:
    sources = np.zeros((size, len(rows)), dtype=complex)
    sources[rows, np.arange(len(rows))] = 1
    return sources
