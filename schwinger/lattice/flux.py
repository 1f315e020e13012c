"""A field without its gauge: the plaquette angles p and the two mean Polyakov phases h.

The map from links to (p, h) has a constant Jacobian, so a flat measure on one is flat on the other.
"""

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.gauge import plaquette_angles


def axis_momenta(size: int) -> np.ndarray:
    """4 sin²(k/2) for k = 2πn / size: the eigenvalues of minus the second difference along one axis."""
    return 4 * np.sin(np.pi * np.arange(size) / size) ** 2


def squared_momenta(shape: tuple[int, ...]) -> np.ndarray:
    """k̂² = Σ 4 sin²(k/2) of each mode of p. The constant one, which Q fixes, gets infinity, so that 1/k̂² drops it."""
    squared = np.add.outer(*map(axis_momenta, shape))
    squared[0, 0] = np.inf
    return squared


@kernel(fastmath=FAST_MATH)
def holonomy(links: np.ndarray) -> np.ndarray:
    """The phase of the loops around time, and of those around space, each followed across the lattice and averaged.

    h_0 = Σ_t links_0(t, 0) - Σ_x (L-1-x)/L Σ_t p(t, x),    h_1 = Σ_x links_1(0, x) + Σ_t (T-1-t)/T Σ_x p(t, x)
    """
    time, space = links.shape[1:]
    angles = plaquette_angles(links)
    around_time, around_space = links[0, :, 0].sum(), links[1, 0].sum()
    for t in range(time):
        for x in range(space):
            around_time -= angles[t, x] * ((space - 1 - x) * (1 / space))
            around_space += angles[t, x] * ((time - 1 - t) * (1 / time))
    phases = np.array([around_time, around_space])
    return phases - 2 * np.pi * np.rint(phases / (2 * np.pi))


@kernel()
def links_from_flux(angles: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Links in temporal gauge with the plaquette `angles`, which sum to a multiple of 2π, and holonomy `phases`."""
    time, space = angles.shape
    links = np.zeros((2, time, space))
    for t in range(time - 1):
        for x in range(space):
            links[1, t + 1, x] = links[1, t, x] + angles[t, x]
    for x in range(space - 1):
        links[0, time - 1, x + 1] = links[0, time - 1, x] - links[1, time - 1, x] - angles[time - 1, x]

    temporal_shift = phases[0] - links[0, time - 1].sum() / space
    spatial_shift = (phases[1] - links[1].sum() / time) / space
    for x in range(space):
        links[0, time - 1, x] += temporal_shift
    for t in range(time):
        for x in range(space):
            links[1, t, x] += spatial_shift
    flat = links.ravel()
    for link in range(flat.size):
        flat[link] -= 2 * np.pi * np.rint(flat[link] / (2 * np.pi))
    return links
