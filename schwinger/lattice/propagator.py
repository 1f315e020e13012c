"""What follows from the quark propagator S: the exact force, the condensate and the meson correlators."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice.dirac import as_dirac
from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import Dirac, Factor
from schwinger.linalg.dissection import even_sites

LARGEST_VOLUME_WITH_ALL_SOURCES = 2048
SOURCES_ON_LARGE_LATTICES = 256
WALLS = 64
SITES_ON_A_WALL = 2


class LogDet(NamedTuple):
    value: float
    gradient: np.ndarray  # with respect to the links
    mass_derivative: float  # Tr D⁻¹


def log_det_with_derivatives(links: ArrayLike, mass: float) -> LogDet:
    factor = as_dirac(mass).factor(as_links(links))
    return LogDet(factor.log_det, factor.gradient(), factor.trace())


def log_det_gradient(links: ArrayLike, mass: float | Dirac) -> np.ndarray:
    """d log |det D| / d links."""
    return as_dirac(mass).factor(as_links(links)).gradient()


def condensate(links: ArrayLike, mass: float | Dirac) -> float:
    """Re Tr S / V = d log |det D| / dm / V, for one operator."""
    links = as_links(links)
    return as_dirac(mass).factor(links).trace() / links[0].size


def pion_correlator(links: ArrayLike, mass: float | Dirac) -> np.ndarray:
    """C(t) = Σ_x |S(source + (t, x), source)|², summed over spins and averaged over the sources."""
    return point_correlators(links, mass)[0]


def axial_correlator(links: ArrayLike, mass: Dirac) -> np.ndarray:
    """A(t), which sums Re tr γ0 S S† in the same way. The PCAC mass is [A(t - 1) - A(t + 1)] / 4 C(t)."""
    if not as_dirac(mass).has_pcac_mass:
        raise InputError("the axial correlator is defined for Wilson fermions only")
    return point_correlators(links, mass)[1]


def point_correlators(links: ArrayLike, mass: float | Dirac) -> np.ndarray:
    """C(t) and, if the operator has a PCAC mass, A(t), as rows. Every site is a source, or on a large lattice some."""
    links, dirac = as_links(links), as_dirac(mass)
    if dirac.is_dense:
        return _from_points(dirac.factor(links), np.arange(links[0].size))
    if links[0].size > LARGEST_VOLUME_WITH_ALL_SOURCES:
        return _symmetrised(_from_points(dirac.factor(links), spread_sources(links.shape[1:])))
    # Even sources are the cheap ones. A shift by one site in x leaves D as it is and makes the odd sites even.
    fields, even = (links, np.roll(links, 1, axis=2)), even_sites(links.shape[1:])
    return np.mean([_from_points(dirac.factor(field), even) for field in fields], axis=0)


def wall_correlators(links: ArrayLike, mass: float | Dirac) -> np.ndarray:
    """An estimate of `point_correlators` with the same ensemble mean, from walls of random phases on time slices.

    The phases are seeded by the field, so the same field always gives the same bits.
    """
    links, dirac = as_links(links), as_dirac(mass)
    (_, time, space), spins = links.shape, dirac.spins
    if dirac.is_dense or time * space <= 2 * WALLS:
        return point_correlators(links, dirac)
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(links.tobytes()).digest()))
    sites, numbers = _wall_sites(time, space), np.arange(spins * WALLS)
    phases = np.exp(2j * np.pi * rng.random((len(numbers), sites.shape[1])))
    sums = dirac.factor(links).correlators(sites[numbers // spins], numbers[:, None] % spins, phases)
    return _symmetrised(sums / sites.size)


def _wall_sites(time: int, space: int) -> np.ndarray:
    count = min(SITES_ON_A_WALL, space // 2)
    numbers = np.arange(WALLS)[:, None]
    t = numbers * time // WALLS
    pairs = ((numbers * (np.sqrt(5) - 1) / 2 % 1 + np.arange(count)) * (space // 2) / count).astype(int)
    return t * space + 2 * pairs + t % 2


def spread_sources(shape: tuple[int, ...]) -> np.ndarray:
    """Even sites, in equal steps along t and golden-ratio steps along x.

    The ensemble is invariant under translations, so any fixed set of sources gives an unbiased mean.
    """
    time, space = shape
    numbers = np.arange(SOURCES_ON_LARGE_LATTICES)
    t = numbers * time // SOURCES_ON_LARGE_LATTICES
    pair = (numbers * (np.sqrt(5) - 1) / 2 % 1 * (space // 2)).astype(int)
    return t * space + 2 * pair + t % 2


def _from_points(factor: Factor, sites: np.ndarray) -> np.ndarray:
    sources, spins = np.divmod(np.arange(factor.dirac.spins * len(sites))[:, None], factor.dirac.spins)
    return factor.correlators(sites[sources], spins, np.ones(spins.shape, dtype=complex)) / len(sites)


def _symmetrised(correlators: np.ndarray) -> np.ndarray:
    """Averaged with the reflection t → T - t, under which the ensemble's C is even and its A is odd."""
    parities = np.array([[1], [-1]])[: len(correlators)]
    return (correlators + parities * np.roll(correlators[:, ::-1], 1, axis=1)) / 2
