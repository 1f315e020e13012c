"""The SU(3) gauge field and the Wilson action S = β Σ_plaquettes (1 - Re Tr U_p / 3).

`links` is a complex array (4, T, X, Y, Z, 3, 3), periodic, with direction 0 along time. Derivatives are taken along
U → exp(i ε_a λ_a) U, with the Gell-Mann matrices λ_a: Tr λ_a λ_b = 2 δ_ab.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from schwinger.errors import InputError
from schwinger.su3 import tiles

CASIMIR = 16 / 3  # Σ_a λ_a λ_a
MAX_VOLUME = 2**27
SITES_PER_BLOCK = 16 * tiles.LANES  # a few fields of this many matrices stay in the processor's second cache

GELL_MANN = np.zeros((8, 3, 3), complex)
for _first, (_i, _j) in ((0, (0, 1)), (3, (0, 2)), (5, (1, 2))):
    GELL_MANN[_first : _first + 2, _i, _j] = 1, -1j
    GELL_MANN[_first : _first + 2, _j, _i] = 1, 1j
GELL_MANN[2] = np.diag([1, -1, 0])
GELL_MANN[7] = np.diag([1, 1, -2]) / np.sqrt(3)
_BASIS = (1j * GELL_MANN).reshape(8, 9).view(float)


def as_links(links: np.ndarray) -> np.ndarray:
    """The same field in the memory layout that the kernels need."""
    shape = np.shape(links)
    if len(shape) != 7 or shape[0] != 4 or shape[5:] != (3, 3) or min(shape) < 2:
        raise InputError(f"an SU(3) field has shape (4, T, X, Y, Z, 3, 3) with extents of at least 2, not {shape}")
    return np.require(links, complex, ["C", "W"])


def unit_links(lattice: tuple[int, ...]) -> np.ndarray:
    return np.tile(np.eye(3, dtype=complex), (4, *lattice, 1, 1))


def reals(matrices: np.ndarray) -> np.ndarray:
    """A view of contiguous complex matrices as rows of 18 reals."""
    return matrices.reshape(-1, 9).view(float)


@lru_cache(maxsize=4)
def neighbours(lattice: tuple[int, ...], hop: int = 1) -> np.ndarray:
    """[direction, site]: the site that lies `hop` steps further."""
    sites = np.arange(np.prod(lattice)).reshape(lattice)
    return np.stack([np.roll(sites, -hop, axis).ravel() for axis in range(len(lattice))])


def blocks(sites: np.ndarray) -> Iterator[np.ndarray]:
    return (sites[start : start + SITES_PER_BLOCK] for start in range(0, len(sites), SITES_PER_BLOCK))


def traces(tiled: np.ndarray, count: int) -> np.ndarray:
    """Re Tr M, for the first `count` matrices M in these tiles."""
    return tiled.reshape(-1, 18, tiles.LANES)[:, ::8].sum(axis=1).ravel()[:count]


def trace_derivatives(tiled: np.ndarray, count: int) -> np.ndarray:
    """(8, count): ∂_a Re Tr M = Re Tr iλ_a M, for the first `count` matrices M in these tiles."""
    return (-_BASIS @ tiled.reshape(-1, 18, tiles.LANES)).transpose(1, 0, 2).reshape(8, -1)[:, :count]


def generators(components: np.ndarray) -> np.ndarray:
    """Tiles of i Σ_a c_a λ_a, for components c of shape (8, sites)."""
    if missing := -components.shape[1] % tiles.LANES:
        components = np.pad(components, ((0, 0), (0, missing)))
    return (_BASIS.T @ components.reshape(8, -1, tiles.LANES).transpose(1, 0, 2)).reshape(-1, tiles.TILE)


def from_two_rows(rows: np.ndarray) -> np.ndarray:
    """The SU(3) matrices, in double precision, that Gram-Schmidt makes of the first two of these rows."""
    matrices = np.zeros((*rows.shape[:-2], 3, 3), complex)
    matrices[..., :2, :] = rows[..., :2, :]
    flat = reals(matrices)
    for sites in blocks(np.arange(len(flat))):
        tiled = tiles.gather(flat, sites)
        tiles.reunitarise(tiled)
        tiles.scatter(tiled, flat, sites)
    return matrices


def links_and_plaquettes(links: np.ndarray, mu: int, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tiles of U_mu(x), and of the sum of the six plaquettes that start with it."""
    lattice, flat = links.shape[1:5], reals(links).reshape(4, -1, 18)
    own = tiles.gather(flat[mu], sites)
    return own, tiles.multiply(own, tiles.staples(flat, neighbours(lattice), neighbours(lattice, -1), mu, sites))


def plaquette(links: np.ndarray) -> float:
    """The mean plaquette of one field.

    Parameters
    ----------
    links
        One field of the shape (4, T, X, Y, Z, 3, 3), as from `read_links`.

    Returns
    -------
    float
        Re Tr U_p / 3, averaged over all plaquettes.

    Examples
    --------
    >>> schwinger.su3.plaquette(np.tile(np.eye(3, dtype=complex), (4, 4, 4, 4, 4, 1, 1)))
    1.0
    """
    links = as_links(links)
    volume = links[0].size // 9
    total = sum(
        traces(links_and_plaquettes(links, mu, sites)[1], len(sites)).sum()
        for mu in range(4)
        for sites in blocks(np.arange(volume))
    )
    return float(total / (4 * 6 * 3 * volume))


def link_trace(links: np.ndarray) -> float:
    """The mean trace of one field's links. It depends on the gauge, and serves as a checksum.

    Parameters
    ----------
    links
        One field of the shape (4, T, X, Y, Z, 3, 3).

    Returns
    -------
    float
        Re Tr U / 3, averaged over all links.

    Examples
    --------
    >>> schwinger.su3.link_trace(np.tile(np.eye(3, dtype=complex), (4, 4, 4, 4, 4, 1, 1)))
    1.0
    """
    return float(np.einsum("...ii->...", links.real).mean() / 3)


def wilson_force(links: np.ndarray, beta: float) -> np.ndarray:
    """The derivative of the Wilson action by the temporal links.

    Parameters
    ----------
    links
        One field of the shape (4, T, X, Y, Z, 3, 3).
    beta
        The coupling 6/g².

    Returns
    -------
    array
        ∂S/∂ε_a of the shape (T, X, Y, Z, 8), for the change U → exp(i ε_a λ_a) U with the `GELL_MANN` matrices λ_a.

    Examples
    --------
    >>> schwinger.su3.wilson_force(np.tile(np.eye(3, dtype=complex), (4, 4, 4, 4, 4, 1, 1)), 6.0).shape
    (4, 4, 4, 4, 8)
    """
    links = as_links(links)
    parts = [
        trace_derivatives(links_and_plaquettes(links, 0, sites)[1], len(sites))
        for sites in blocks(np.arange(links[0].size // 9))
    ]
    return -beta / 3 * np.hstack(parts).T.reshape(*links.shape[1:5], 8)
