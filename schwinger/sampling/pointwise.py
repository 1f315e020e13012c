"""The map g that turns a unit Gaussian into a plaquette angle with the density exp(-Σ_j a_j (1 - cos jp)).

g is piecewise linear, and Jacobians use that same table. How well it fits the density costs acceptance, never accuracy.
"""

import numpy as np
from scipy.special import log_ndtr

from schwinger.errors import NumericalError
from schwinger.jit import kernel

_REACH = 6.5  # beyond it the end cells continue as straight lines, which pass ±π
_CELLS = 4096
_CELLS_PER_UNIT = _CELLS / (2 * _REACH)


class PointwiseMap:
    def __init__(self, harmonics: np.ndarray, beta: float = 0.0) -> None:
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

        self.variance = float(density @ middles**2 / density.sum())
        rises = np.maximum(np.diff(lower_half), 1e-14)
        upper_half = np.cumsum(rises[::-1])
        self._knots = np.concatenate([-upper_half[::-1], [0.0], upper_half])
        self._log_slopes = np.log(np.diff(self._knots) * _CELLS_PER_UNIT)

    def angles(self, gaussian: np.ndarray, charge: float) -> tuple[np.ndarray, float]:
        """p = g(y + c) for a zero-mean y, with the one c that makes Σ p = 2πQ, and the log of the Jacobian.

        This is one-to-one between zero-mean fields and fields of total flux 2πQ. Its Jacobian is Π g' / mean(g').
        """
        angles, log_jacobian = _shift_and_map(gaussian, 2 * np.pi * charge, self._knots, self._log_slopes)
        if np.isnan(log_jacobian):
            raise NumericalError(f"the direct draw could not place the charge {charge:g}")
        return angles, log_jacobian


@kernel()
def _shift_and_map(
    gaussian: np.ndarray, total_flux: float, knots: np.ndarray, log_slopes: np.ndarray
) -> tuple[np.ndarray, float]:
    """Newton's method for c, inside a bracket. Σ g(y + c) is piecewise linear, so it ends on the root itself."""
    angles = np.empty_like(gaussian)
    inputs, outputs = gaussian.ravel(), angles.ravel()
    shift, low, high = 0.0, -np.inf, np.inf
    for _ in range(200):
        flux, rise, log_jacobian = 0.0, 0.0, 0.0
        for site in range(inputs.size):
            position = (inputs[site] + shift + _REACH) * _CELLS_PER_UNIT
            cell = np.uint32(min(max(position, 0.0), _CELLS - 1.0))
            cell_rise = knots[cell + np.uint32(1)] - knots[cell]
            outputs[site] = knots[cell] + (position - cell) * cell_rise
            flux += outputs[site]
            rise += cell_rise
            log_jacobian += log_slopes[cell]
        slope = rise * _CELLS_PER_UNIT
        if abs(flux - total_flux) < 1e-13 * inputs.size + 1e-12 * abs(total_flux):
            return angles, log_jacobian - np.log(slope / inputs.size)
        if flux < total_flux:
            low = shift
        else:
            high = shift
        reach = 1.0 + abs(shift)
        shift += min(max((total_flux - flux) / slope, -reach), reach)
        if not low < shift < high:
            shift = (low + high) / 2
    return angles, np.nan
