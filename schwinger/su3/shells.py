"""Sums over all spatial separations of one length."""

import math

import numpy as np

from schwinger.errors import InputError
from schwinger.jit import FAST_MATH, kernel


def _squared_distances(shape: tuple[int, ...]) -> np.ndarray:
    """From the origin to each site, the shortest way round."""
    return np.asarray(sum(np.ix_(*(np.minimum(np.arange(size), size - np.arange(size)) ** 2 for size in shape))))


def squared_lengths(shape: tuple[int, ...]) -> list[int]:
    """Every r² > 0 that occurs."""
    return np.unique(_squared_distances(shape))[1:].tolist()


def squared_length(shape: tuple[int, ...], r: float) -> int:
    """r² for a length that is given to two decimals or better, such as 1.41."""
    if not 0 < r < math.inf:
        raise InputError(f"r must be positive, not {r}; at r = 0 the correlator is 3 on every field")
    nearest = min(squared_lengths(shape), key=lambda square: abs(math.sqrt(square) - r))
    if abs(math.sqrt(nearest) - r) > 0.01:
        raise InputError(f"no two sites of {shape} are r = {r} apart; the nearest length is {math.sqrt(nearest):.3f}")
    return nearest


class Shell:
    """The sites at squared distance `square`. Each counts once, although L/2 and -L/2 both lead to it.

    Fields are real arrays (X, Y, Z, anything).
    """

    def __init__(self, shape: tuple[int, ...], square: int):
        self.separations = np.ascontiguousarray(np.argwhere(_squared_distances(shape) == square))
        if square == 0 or not len(self.separations):
            raise InputError(f"no two sites of {shape} are a squared distance of {square} apart")
        # d and -d are handled together, and some separations are their own opposite.
        own, opposite = (np.ravel_multi_index(sign * self.separations.T, shape, mode="wrap") for sign in (1, -1))
        self._half = self.separations[own <= opposite]
        self._opposite = -self._half % shape
        self._weights = np.where(own == opposite, 1.0, 2.0)[own <= opposite] / len(self.separations)

    def average(self, field: np.ndarray, out: np.ndarray) -> None:
        """out(x) = the mean of field(x + d) over the shell."""
        _average(field, self._half, self._opposite, self._weights, out)

    def overlap(self, field: np.ndarray) -> float:
        """Σ_x field(x) · average(x)."""
        return _overlap(field, self._half, self._weights)


@kernel(forceinline=True)
def _shifted(field: np.ndarray, x: int, y: int, z: int, d: np.ndarray) -> np.ndarray:
    return field[x + d[0] - field.shape[0], y + d[1] - field.shape[1], z + d[2] - field.shape[2]]  # negatives wrap


@kernel(fastmath=FAST_MATH)
def _average(
    field: np.ndarray, separations: np.ndarray, opposites: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for x, y, z in np.ndindex(field.shape[:3]):
        total = out[x, y, z]
        for k in range(len(total)):
            total[k] = 0.0
        for n in range(len(separations)):
            ahead, behind = _shifted(field, x, y, z, separations[n]), _shifted(field, x, y, z, opposites[n])
            weight = weights[n] / 2
            for k in range(len(total)):
                total[k] += weight * (ahead[k] + behind[k])


@kernel(fastmath=FAST_MATH)
def _overlap(field: np.ndarray, separations: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for x, y, z in np.ndindex(field.shape[:3]):
        here = field[x, y, z]
        for n in range(len(separations)):
            there, product = _shifted(field, x, y, z, separations[n]), 0.0
            for k in range(len(here)):
                product += here[k] * there[k]
            total += weights[n] * product
    return total
