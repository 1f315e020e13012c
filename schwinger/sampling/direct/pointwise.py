"""The map g that turns a unit Gaussian into a plaquette angle with the density exp(-Σ_j a_j (1 - cos jp)).

g is a piecewise linear table, and the Jacobian is computed from that same table. So if g follows the density poorly,
fewer draws are accepted, but the results stay exact.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from schwinger.jit import kernel

# The table covers Gaussians up to this size. Beyond it g goes on as a straight line, and in the end passes ±π.
_REACH = 6.5
_CELLS = 4096
_CELLS_PER_UNIT = _CELLS / (2 * _REACH)


class PointwiseMap(NamedTuple):
    knots: np.ndarray  # g at the edges of the cells
    log_slopes: np.ndarray  # log g' in each cell
    variance: float  # of one angle


def pointwise_map(harmonics: np.ndarray, beta: float = 0.0) -> PointwiseMap:
    """`harmonics` are a_1, a_2, ..., and `beta` adds to a_1. With a_1 alone the density is von Mises."""
    harmonics = np.concatenate([harmonics[:1] + beta, harmonics[1:]])
    orders = np.arange(1, harmonics.size + 1)
    widest = min(np.pi, 12 / np.sqrt(max(harmonics @ orders**2, 1.0)))
    edges = np.linspace(-widest, 0, 2 * _CELLS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    potential = 2 * np.sin(np.outer(middles, orders) / 2) ** 2 @ harmonics
    density = np.exp(-np.minimum(potential - potential.min(), 200))
    below = np.concatenate([[0.0], np.cumsum(density)]) / (2 * density.sum())
    lower_half = np.interp(np.exp(log_ndtr(np.linspace(-_REACH, 0, _CELLS // 2 + 1))), below, edges)
    upper_half = np.cumsum(np.maximum(np.diff(lower_half), 1e-14)[::-1])
    knots = np.concatenate([-upper_half[::-1], [0.0], upper_half])
    return PointwiseMap(knots, np.log(np.diff(knots) * _CELLS_PER_UNIT), float(density @ middles**2 / density.sum()))


@kernel()
def map_to_angles(gaussian: np.ndarray, charge: int, table: PointwiseMap, angles: np.ndarray) -> float:
    """Fill in p = g(y + c) for a zero-mean y, with the one c that makes Σ p = 2πQ. Returns the log of the Jacobian.

    This is one-to-one between zero-mean fields and fields of total flux 2πQ, with the Jacobian Π g' / mean(g').
    Newton's method finds c inside a bracket. Σ g(y + c) is piecewise linear, so it ends on the root itself.
    """
    knots, inputs, outputs = table.knots, gaussian.ravel(), angles.ravel()
    wanted = 2 * np.pi * charge
    shift, low, high = min(max(wanted / inputs.size / np.sqrt(table.variance), -1.0), 1.0), -np.inf, np.inf
    for _ in range(200):
        flux, rise, log_jacobian = 0.0, 0.0, 0.0
        for site in range(inputs.size):
            position = (inputs[site] + shift + _REACH) * _CELLS_PER_UNIT
            cell = np.uint32(min(max(position, 0.0), _CELLS - 1.0))
            cell_rise = knots[cell + np.uint32(1)] - knots[cell]
            outputs[site] = knots[cell] + (position - cell) * cell_rise
            flux += outputs[site]
            rise += cell_rise
            log_jacobian += table.log_slopes[cell]
        slope = rise * _CELLS_PER_UNIT
        if abs(flux - wanted) < 1e-13 * inputs.size + 1e-12 * abs(wanted):
            return log_jacobian - np.log(slope / inputs.size)
        if flux < wanted:
            low = shift
        else:
            high = shift
        reach = 1.0 + abs(shift)
        shift += min(max((wanted - flux) / slope, -reach), reach)
        if not low < shift < high:
            shift = (low + high) / 2
    return np.nan


@kernel()
def map_to_gaussian(angles: np.ndarray, table: PointwiseMap) -> tuple[np.ndarray, float]:
    """The inverse of `map_to_angles`. Returns y + c, and the same log of the Jacobian."""
    knots, gaussian = table.knots, np.empty_like(angles)
    inputs, outputs = angles.ravel(), gaussian.ravel()
    rise, log_jacobian = 0.0, 0.0
    for site in range(inputs.size):
        cell, stride = 0, _CELLS // 2
        while stride:  # a bisection without branches, as _CELLS is a power of two
            cell += stride * (knots[np.uint32(cell + stride)] <= inputs[site])
            stride //= 2
        cell_rise = knots[cell + 1] - knots[cell]
        outputs[site] = (cell + (inputs[site] - knots[cell]) / cell_rise) / _CELLS_PER_UNIT - _REACH
        rise += cell_rise
        log_jacobian += table.log_slopes[cell]
    return gaussian, log_jacobian - np.log(rise * _CELLS_PER_UNIT / inputs.size)
