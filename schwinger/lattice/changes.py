"""Maps from one field to another: a quarter turn, and gradient flow."""

import math

import numpy as np
from numpy.typing import ArrayLike

from schwinger.lattice.gauge import as_links, gauge_force

LONGEST_FLOW_STEP = 0.05  # the fastest mode decays as exp(-8 τ), and a step then gets it right to 1e-4


def turned(links: ArrayLike) -> np.ndarray:
    """The field with x as its time and -t as its space. It has the same charge.

    Every Dirac operator is antiperiodic in its field's time. So a phase π at both boundaries moves that condition back
    to the direction which was time before.
    """
    along_time, along_space = as_links(links)
    new = np.array([np.roll(along_space[::-1], 1, axis=0).T, -along_time[::-1].T], order="C")
    new[0, -1] += np.pi
    new[1, :, -1] += np.pi
    return new


def flowed(links: ArrayLike, time: float) -> np.ndarray:
    """d links / dτ = -∂ Σ (1 - cos p) / ∂links up to τ = `time`, in lattice units, by Runge and Kutta's method."""
    field, steps = as_links(links), math.ceil(time / LONGEST_FLOW_STEP)
    for _ in range(steps):
        first = gauge_force(field, time / steps)
        second = gauge_force(field - first / 2, time / steps)
        third = gauge_force(field - second / 2, time / steps)
        fourth = gauge_force(field - third, time / steps)
        field = field - (first + 2 * (second + third) + fourth) / 6
    return field
