"""What follows from the quark propagator S: the exact force, the condensate and the meson correlators."""

import hashlib
import zlib
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice.dirac import as_dirac
from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import Dirac
from schwinger.linalg.dissection import even_sites

LARGEST_VOLUME_WITH_ALL_SOURCES = 2048
SOURCES_ON_LARGE_LATTICES = 256
LARGEST_VOLUME_WITHOUT_WALLS = 128
WALLS = 45  # odd, so that the slices left out follow no short period
SPACING_ON_A_WALL = 16
_PHASES = np.exp(2j * np.pi * np.arange(256) / 256)
GOLDEN_RATIO = (np.sqrt(5) - 1) / 2


def propagator(links: ArrayLike, operator: float | Dirac, sources: ArrayLike) -> np.ndarray:
    """Apply the quark propagator S, for your own contractions. S is D⁻¹, or (1 - D0/2) D⁻¹ for overlap fermions.

    Parameters
    ----------
    links
        The angles `links[mu, t, x]` of one field.
    operator
        A Dirac operator. A number stands for unsmeared staggered fermions of that mass.
    sources
        One vector, or a matrix whose columns are vectors. Row spins · (t L + x) + spin belongs to the site (t, x).

    Returns
    -------
    array
        S times `sources`, complex and of the same shape.

    Examples
    --------
    >>> sources = np.eye(64, 2)  # at the origin, in both spins
    >>> columns = schwinger.propagator(np.zeros((2, 8, 4)), schwinger.Wilson(0.1), sources)
    >>> pion = (abs(columns) ** 2).reshape(8, -1).sum(axis=1)
    """
    links, dirac, vectors = as_links(links), as_dirac(operator), np.asarray(sources)
    rows = dirac.spins * links[0].size
    if vectors.ndim not in (1, 2) or len(vectors) != rows or not vectors.size:
        raise InputError(f"sources must have the shape ({rows},) or ({rows}, columns) here, not {vectors.shape}")
    if vectors.dtype.kind not in "biufc" or not np.isfinite(vectors).all():
        raise InputError("sources must be finite numbers")
    return dirac.factor(links).propagate(vectors.reshape(rows, -1).astype(complex)).reshape(vectors.shape)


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


def point_correlators(links: ArrayLike, mass: float | Dirac, antiquark: Dirac | None = None) -> np.ndarray:
    """C(t) and, if the operator has a PCAC mass, A(t), as rows. Every site is a source, or on a large lattice some.

    With an `antiquark` of another mass, |S|² becomes Re S S'†, which is the charged pion.
    """
    links, dirac = as_links(links), as_dirac(mass)

    def from_points(field: np.ndarray, sites: np.ndarray) -> np.ndarray:
        sources, spins = _in_each_spin(sites[:, None], dirac.spins)
        return _correlators(field, dirac, antiquark, sources, spins, np.ones(sources.shape, dtype=complex)) / len(sites)

    if dirac.is_dense:
        return from_points(links, np.arange(links[0].size))
    if links[0].size > LARGEST_VOLUME_WITH_ALL_SOURCES:
        return _symmetrised(from_points(links, spread_sources(links.shape[1:], SOURCES_ON_LARGE_LATTICES).ravel()))
    # Even sources are the cheap ones. A shift by one site in x leaves D as it is and makes the odd sites even.
    fields, even = (links, np.roll(links, 1, axis=2)), even_sites(links.shape[1:])
    return np.mean([from_points(field, even) for field in fields], axis=0)


def wall_correlators(links: ArrayLike, mass: float | Dirac, antiquark: Dirac | None = None) -> np.ndarray:
    """An estimate of `point_correlators` with the same ensemble mean, from walls of random phases on time slices.

    The phases are seeded by the field, so the same field always gives the same bits.
    """
    links, dirac = as_links(links), as_dirac(mass)
    if dirac.is_dense or links[0].size <= LARGEST_VOLUME_WITHOUT_WALLS:
        return point_correlators(links, dirac, antiquark)
    sites, spins = _walls(*links.shape[1:], dirac.spins)
    noise = hashlib.shake_128(zlib.crc32(links.data).to_bytes(4)).digest(sites.size)
    phases = _PHASES[np.frombuffer(noise, dtype=np.uint8)].reshape(sites.shape)
    return _symmetrised(_correlators(links, dirac, antiquark, sites, spins, phases) * (dirac.spins / sites.size))


def spread_sources(shape: tuple[int, ...], count: int, per_slice: int = 1) -> np.ndarray:
    """Rows of even sites on one slice each, in equal steps along t and golden-ratio steps along x.

    The ensemble is invariant under translations, so any fixed set of sources gives an unbiased mean.
    """
    (time, space), numbers = shape, np.arange(count)[:, None]
    t = numbers * time // count
    pairs = (numbers * GOLDEN_RATIO % 1 + np.arange(per_slice)) * (space // 2) / per_slice
    return t * space + 2 * pairs.astype(int) + t % 2


@lru_cache(maxsize=4)
def _walls(time: int, space: int, spins: int) -> tuple[np.ndarray, np.ndarray]:
    """A wall is sparse, because sources close together add more noise by interfering than they remove."""
    sites = spread_sources((time, space), WALLS, min(space // 2, max(2, space // SPACING_ON_A_WALL)))
    return _in_each_spin(sites, spins)


def _in_each_spin(sites: np.ndarray, spins: int) -> tuple[np.ndarray, np.ndarray]:
    return np.repeat(sites, spins, axis=0), np.tile(np.arange(spins), len(sites))[:, None]


def _correlators(
    links: np.ndarray, quark: Dirac, antiquark: Dirac | None, sites: np.ndarray, spins: np.ndarray, phases: np.ndarray
) -> np.ndarray:
    return quark.factor(links).correlators(sites, spins, phases, antiquark.factor(links) if antiquark else None)


def _symmetrised(correlators: np.ndarray) -> np.ndarray:
    """Averaged with the reflection t → T - t, under which the ensemble's C is even and its A is odd."""
    parities = np.array([[1], [-1]])[: len(correlators)]
    return (correlators + parities * correlators[:, -np.arange(correlators.shape[1])]) / 2
