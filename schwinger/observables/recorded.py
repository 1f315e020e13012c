"""What a chain records of its field at every step, and so can measure without stored fields."""

from functools import cache

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.gauge import plaquette_angles
from schwinger.observables.loops import largest_square, square_loops_and_charge


def recorded(links: np.ndarray) -> dict[str, float]:
    """The plaquette, the square loops, the charge and the flux correlator, by their names."""
    loops, charge = square_loops_and_charge(links, largest_square(links.shape[1:]))
    return dict(zip(_names(links.shape[1:]), (*loops.tolist(), charge, *flux_correlator(links).tolist()), strict=True))


@cache
def _names(shape: tuple[int, int]) -> tuple[str, ...]:
    squares = (f"wilson_loop({side},{side})" for side in range(2, largest_square(shape) + 1))
    return "plaquette", *squares, "charge", *(f"flux_correlator({t})" for t in range(shape[0] // 2 + 1))


@kernel(fastmath=FAST_MATH)
def flux_correlator(links: np.ndarray) -> np.ndarray:
    """F(t₀ + t) F(t₀) / L averaged over t₀, for t = 0 to T/2. F(t) = Σ_x p(t, x) is the flux through a time slice."""
    angles = plaquette_angles(links)
    time, space = angles.shape
    flux, correlator = np.zeros(2 * time), np.zeros(time // 2 + 1)
    for t in range(time):
        flux[t] = flux[t + time] = angles[t].sum()
    for t in range(correlator.size):
        for start in range(time):
            correlator[t] += flux[start] * flux[np.uint64(start + t)] / (time * space)
    return correlator
