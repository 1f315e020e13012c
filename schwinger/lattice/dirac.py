"""The Kogut-Susskind operator as sparse matrices. Site (t, x) has the index t L + x.

D = m + ½ Σ_mu eta_mu(n) [U_mu(n) δ(n + mu, n') - U_mu(n - mu)† δ(n - mu, n')], with eta_0 = 1 and
eta_1 = (-1)^t, antiperiodic in time. It hops between parities only, so with H = D_oe the even block of
D†D is M = m² + H†H, and det D = det M.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from schwinger.errors import InputError
from schwinger.lattice.gauge import as_links


def as_mass(mass: float) -> float:
    if not 0 <= mass < math.inf:
        raise InputError(f"the mass must be finite and not negative, not {mass}")
    return float(mass)


def even_sites(shape: tuple[int, ...]) -> np.ndarray:
    """Indices of the sites with t + x even, rising. Site n is number n // 2 among those of its parity."""
    return np.flatnonzero(np.indices(shape).sum(axis=0) % 2 == 0)


def hopping_terms(links: np.ndarray) -> np.ndarray:
    """The forward hops ½ eta_mu(n) U_mu(n), with the sign of the boundary in time."""
    hops = 0.5 * np.exp(1j * links)
    hops[0, -1] *= -1
    hops[1, 1::2] *= -1
    return hops


def dirac_matrix(links: ArrayLike, mass: float) -> sparse.csc_array:
    """D, of size V x V."""
    links = as_links(links)
    volume = links[0].size
    sites = np.arange(volume).reshape(links[0].shape)
    ahead = np.stack([np.roll(sites, -1, axis=mu) for mu in range(2)])
    forward = sparse.csc_array(
        (hopping_terms(links).ravel(), (np.tile(sites.ravel(), 2), ahead.ravel())), shape=(volume, volume)
    )
    return (forward - forward.conj().T + as_mass(mass) * sparse.eye_array(volume)).tocsc()


def even_to_odd(links: ArrayLike) -> sparse.csc_array:
    """H = D_oe, of size V/2 x V/2."""
    links = as_links(links)
    even = even_sites(links[0].shape)
    return dirac_matrix(links, 0.0)[:, even][even ^ 1].tocsc()


def even_block(links: ArrayLike, mass: float) -> sparse.csc_array:
    """M = m² + H†H, of size V/2 x V/2."""
    hop = even_to_odd(links)
    block = (hop.conj().T @ hop + as_mass(mass) ** 2 * sparse.eye_array(hop.shape[0])).tocsc()
    block.sort_indices()
    return block
