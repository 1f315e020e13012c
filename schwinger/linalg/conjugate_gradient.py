"""Conjugate gradients on the even block, for one vector.

Vectors of one parity are split arrays [part, t, 1 + x // 2], with a periodic halo column on either side.
"""

import math

import numpy as np

from schwinger.errors import NumericalError
from schwinger.jit import FAST_MATH, kernel

EVEN, ODD = np.int64(0), np.int64(1)  # a literal would compile the hop once for each


class EvenBlock:
    """M = m² + H†H on one field, from `stencil.split_hops`. Vectors are complex, of shape (T, L/2)."""

    def __init__(self, hops: np.ndarray, mass: float) -> None:
        self._coefficients = _gather_hops(hops)
        self._mass = mass

    def root_times(self, even: np.ndarray, odd: np.ndarray) -> np.ndarray:
        """The even half of D times (even, odd). For white noise its covariance is M."""
        hopped = np.zeros((2, odd.shape[0], odd.shape[1] + 2))
        _hop(self._coefficients, EVEN, _split(odd), hopped)
        return self._mass * even + _join(hopped)

    def solve(self, source: np.ndarray, tolerance: float) -> np.ndarray:
        """M⁻¹ source, to this relative residual. It always starts from zero, which keeps trajectories reversible."""
        limit = iteration_bound(self._mass, tolerance)
        solution, converged = _solve(self._coefficients, self._mass**2, _split(source), tolerance, limit)
        if not converged:
            raise NumericalError(f"conjugate gradients did not reach {tolerance:g} in {limit} iterations")
        return _join(solution)


def iteration_bound(mass: float, tolerance: float) -> int:
    """Chebyshev's bound, for a spectrum within [m², m² + 4], on the iterations to this residual."""
    root_condition = math.hypot(1, 2 / mass)
    return math.ceil(root_condition / 2 * math.log(2 * root_condition / tolerance))


def _split(vector: np.ndarray) -> np.ndarray:
    parts = np.zeros((2, vector.shape[0], vector.shape[1] + 2))
    parts[0, :, 1:-1], parts[1, :, 1:-1] = vector.real, vector.imag
    return parts


def _join(parts: np.ndarray) -> np.ndarray:
    return parts[0, :, 1:-1] + 1j * parts[1, :, 1:-1]


@kernel()
def _gather_hops(hops: np.ndarray) -> np.ndarray:
    """[parity, t, 2 direction + part, x // 2] → D from the site to its neighbour at +t̂, -t̂, +x̂, -x̂."""
    _, _, time, space = hops.shape
    coefficients = np.empty((2, time, 8, space // 2))
    for t in range(time):
        for x in range(space):
            for part in range(2):
                backward = 2 * part - 1
                coefficients[(t + x) & 1, t, part, x >> 1] = hops[part, 0, t, x]
                coefficients[(t + x) & 1, t, 2 + part, x >> 1] = backward * hops[part, 0, t - 1, x]
                coefficients[(t + x) & 1, t, 4 + part, x >> 1] = hops[part, 1, t, x]
                coefficients[(t + x) & 1, t, 6 + part, x >> 1] = backward * hops[part, 1, t, x - 1]
    return coefficients


@kernel(fastmath=FAST_MATH)
def _hop(coefficients: np.ndarray, parity: np.int64, source: np.ndarray, target: np.ndarray) -> None:
    """target = (D - m) source, onto the sites of `parity`. The source's halo is filled for this and cleared again."""
    _, time, _, half = coefficients.shape
    one = np.uint64(1)
    for t in range(time):
        for part in range(2):
            source[part, t, 0], source[part, t, half + 1] = source[part, t, half], source[part, t, 1]
    for t in range(time):
        later, earlier, shift = (t + 1 if t + 1 < time else 0), t - 1, np.uint64((t + parity) & 1)
        for j in range(np.uint64(half)):
            real = imaginary = 0.0
            for direction, (row, at) in enumerate(
                ((later, j + one), (earlier, j + one), (t, j + shift + one), (t, j + shift))
            ):
                a, b = coefficients[parity, t, 2 * direction, j], coefficients[parity, t, 2 * direction + 1, j]
                real += a * source[0, row, at] - b * source[1, row, at]
                imaginary += a * source[1, row, at] + b * source[0, row, at]
            target[0, t, j + one], target[1, t, j + one] = real, imaginary
    for t in range(time):
        for part in range(2):
            source[part, t, 0] = source[part, t, half + 1] = 0.0


@kernel(fastmath=FAST_MATH)
def _solve(
    coefficients: np.ndarray, mass_squared: float, source: np.ndarray, tolerance: float, limit: int
) -> tuple[np.ndarray, bool]:
    solution, direction = np.zeros(source.shape), source.copy()
    odd, even = np.zeros(source.shape), np.zeros(source.shape)
    size = source.size
    x, r, p, hopped = solution.reshape(size), source.reshape(size), direction.reshape(size), even.reshape(size)
    norm = 0.0
    for n in range(size):
        norm += r[n] * r[n]
    goal = tolerance * tolerance * norm
    for _ in range(limit):
        if norm <= goal:
            break
        _hop(coefficients, ODD, direction, odd)
        _hop(coefficients, EVEN, odd, even)
        curvature = 0.0
        for n in range(size):
            curvature += p[n] * (mass_squared * p[n] - hopped[n])
        step, previous, norm = norm / curvature, norm, 0.0
        for n in range(size):
            r[n] -= step * (mass_squared * p[n] - hopped[n])
            norm += r[n] * r[n]
        keep = norm / previous
        for n in range(size):
            x[n] += step * p[n]
            p[n] = r[n] + keep * p[n]
    return solution, norm <= goal
