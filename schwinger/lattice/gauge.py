"""U(1) links as angles `links[mu, t, x]`, with mu = 0 along time."""

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.jit import kernel
from schwinger.linalg.trigonometry import split_phases


def as_links(links: ArrayLike) -> np.ndarray:
    """The caller's array as contiguous float64 angles, or an error that says what is wrong with it."""
    angles = np.asarray(links)
    if angles.dtype.kind == "c":
        raise InputError("links must be real angles; convert unit complex numbers with numpy.angle")
    angles = np.ascontiguousarray(angles, dtype=np.float64)
    if angles.ndim != 3 or len(angles) != 2 or not angles.size or angles.shape[1] % 2 or angles.shape[2] % 2:
        raise InputError(f"links must have the shape (2, T, L) with T and L even, not {angles.shape}")
    if np.count_nonzero(np.isfinite(angles)) < angles.size:
        raise InputError("links must be finite")
    return angles


def wrap(angles: np.ndarray) -> np.ndarray:
    """The same angles in [-π, π)."""
    return angles - 2 * np.pi * np.floor(angles / (2 * np.pi) + 0.5)


@kernel()
def curl(links: np.ndarray) -> np.ndarray:
    """p(n) = links_0(n) + links_1(n + t̂) - links_0(n + x̂) - links_1(n), not wrapped, and so a linear map."""
    _, time, space = links.shape
    angles = np.empty((time, space))
    for t in range(time):
        for x in range(space):  # a negative index counts from the end, which is the periodic boundary
            angles[t, x] = links[0, t, x] + links[1, t + 1 - time, x] - links[0, t, x + 1 - space] - links[1, t, x]
    return angles


@kernel()
def curl_adjoint(plaquettes: np.ndarray) -> np.ndarray:
    """The transpose of `curl`: it turns a derivative by the plaquette angles into one by the links."""
    time, space = plaquettes.shape
    links = np.empty((2, time, space))
    for t in range(time):
        for x in range(space):
            links[0, t, x] = plaquettes[t, x] - plaquettes[t, x - 1]
            links[1, t, x] = plaquettes[t - 1, x] - plaquettes[t, x]
    return links


@kernel()
def plaquette_angles(links: np.ndarray) -> np.ndarray:
    """The curl of the links, taken into [-π, π)."""
    angles = curl(links)
    flat = angles.reshape(angles.size)
    for site in range(flat.size):
        flat[site] -= 2 * np.pi * np.floor(flat[site] / (2 * np.pi) + 0.5)
    return angles


def gauge_action(links: ArrayLike, beta: float) -> float:
    """The action of one field without fermions.

    Parameters
    ----------
    links
        The angles `links[mu, t, x]`, of the shape (2, T, L).
    beta
        1/g², in lattice units.

    Returns
    -------
    float
        S_g = beta Σ (1 - cos p), summed over the plaquette angles p.

    Examples
    --------
    >>> links = np.zeros((2, 4, 4))
    >>> links[0, 0, 0] = np.pi / 2  # this link borders two plaquettes
    >>> round(schwinger.gauge_action(links, 3), 6)
    6.0
    """
    return float(2 * beta * np.sum(split_phases(plaquette_angles(as_links(links)) / 2, 1.0)[1] ** 2))


def gauge_force(links: np.ndarray, beta: float) -> np.ndarray:
    """∂S_g / ∂links."""
    return curl_adjoint(split_phases(curl(links), float(beta))[1])


def topological_charge(links: ArrayLike) -> int:
    """The number of units of flux through one field.

    Parameters
    ----------
    links
        The angles `links[mu, t, x]`, of the shape (2, T, L).

    Returns
    -------
    int
        Q = Σ p / 2π, with each plaquette angle p taken into [-π, π).

    Examples
    --------
    >>> schwinger.topological_charge(2 * schwinger.lattice.gauge.unit_flux((8, 8)))
    2
    """
    return round(plaquette_angles(as_links(links)).sum() / (2 * np.pi))


def gauge_transform(links: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """U_mu(n) → exp(i phases(n)) U_mu(n) exp(-i phases(n + mu))."""
    return links + np.stack([phases - np.roll(phases, -1, axis=mu) for mu in range(2)])


def in_random_gauge(links: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The variance of real noise depends on the gauge. In a random one it depends on the physical field alone."""
    return gauge_transform(links, rng.uniform(-np.pi, np.pi, links.shape[1:]))


def generator_of(angles: np.ndarray) -> np.random.Generator:
    """Random numbers seeded by the late digits of a field's plaquette angles, and so the same in any gauge."""
    return np.random.default_rng(int(1e6 * np.sum(angles**2)))


def unit_flux(shape: tuple[int, int]) -> np.ndarray:
    """Links whose every plaquette angle is 2π/V. Adding them to a smooth field raises Q by one."""
    time, space = shape
    links = np.zeros((2, time, space))
    links[1] = 2 * np.pi * np.arange(time)[:, None] / (time * space)
    links[0, -1] = -2 * np.pi * np.arange(space) / space
    return links


def starting_links(shape: tuple[int, int], hot: bool, rng: np.random.Generator) -> np.ndarray:
    """Uniformly random links for a hot start, or zeros for a cold one."""
    return rng.uniform(-np.pi, np.pi, (2, *shape)) if hot else np.zeros((2, *shape))
