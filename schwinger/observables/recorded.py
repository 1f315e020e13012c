"""What a chain records of its field at every step, and so can measure without stored fields."""

from functools import cache

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.gauge import plaquette_angles
from schwinger.linalg.trigonometry import cos_sin
from schwinger.observables.loops import largest_square, loops_of_flux

# Re P around time and around space. Light fermions feel them, and a chain may move them far more slowly than the flux.
LINE_NAMES = ("polyakov_time", "polyakov_space")


def recorded(links: np.ndarray) -> dict[str, float]:
    """The plaquette, the square loops, the charge, the flux correlator and the Polyakov loops, by their names."""
    names, sides = _names_and_sides(links.shape)
    return dict(zip(names, _values(links, sides).tolist(), strict=True))


@cache
def _names_and_sides(shape: tuple[int, int, int]) -> tuple[tuple[str, ...], np.ndarray]:
    slices = (f"flux_correlator({t})" for t in range(shape[1] // 2 + 1))
    return (*loop_names(shape[1:]), "charge", *slices, *LINE_NAMES), np.arange(largest_square(shape[1:])) + 1


def recorded_names(shape: tuple[int, int]) -> tuple[str, ...]:
    return _names_and_sides((2, *shape))[0]


def loop_names(shape: tuple[int, int]) -> list[str]:
    """The loops that every step records."""
    return ["plaquette", *(f"wilson_loop({side},{side})" for side in range(2, largest_square(shape) + 1))]


@kernel()
def _values(links: np.ndarray, sides: np.ndarray) -> np.ndarray:
    angles = plaquette_angles(links)
    charge = np.array([float(round(angles.sum() / (2 * np.pi)))])
    return np.concatenate((loops_of_flux(angles, sides, sides), charge, flux_correlator(angles), mean_lines(links)))


@kernel(fastmath=FAST_MATH)
def mean_lines(links: np.ndarray) -> np.ndarray:
    """Re P averaged over the lattice, for the loops P around time and for those around space."""
    _, time, space = links.shape
    around_time, means = np.zeros(space), np.zeros(2)
    for t in range(time):
        around_space = 0.0
        for x in range(space):
            around_time[x] += links[0, t, x]
            around_space += links[1, t, x]
        means[1] += cos_sin(around_space)[0] / time
    for x in range(space):
        means[0] += cos_sin(around_time[x])[0] / space
    return means


@kernel(fastmath=FAST_MATH)
def flux_correlator(angles: np.ndarray) -> np.ndarray:
    """F(t₀ + t) F(t₀) / L averaged over t₀, for t = 0 to T/2. F(t) = Σ_x p(t, x) is the flux through a time slice."""
    time, space = angles.shape
    flux, correlator = np.zeros(2 * time), np.zeros(time // 2 + 1)
    for t in range(time):
        for x in range(space):
            flux[t] += angles[t, x]
        flux[t + time] = flux[t]
    for t in range(correlator.size):
        for start in range(time):
            correlator[t] += flux[start] * flux[np.uint64(start + t)] / (time * space)
    return correlator
