"""Rough low modes of D†D for the noise reduction. A Chebyshev polynomial filters them out of random vectors.

K is the hopping matrix of `linalg.krylov.SquaredOperator`, so that a block of D†D is m² + K².
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import qr

from schwinger.determinants.polynomial import moments
from schwinger.determinants.samples import z2_noise
from schwinger.linalg.krylov import SquaredOperator
from schwinger.linalg.lanes import WIDTH

CONTRAST = 3000.0  # after the filter, a zero mode is this much larger than all modes above the cut together


@lru_cache(maxsize=256)
def filter_steps(cut: float, ceiling: float, growth: float) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the filter, as the `gains` and `keeps` that `SquaredOperator.recur` takes.

    The filter is a polynomial in K² that is 1 at 0, and below 1/growth on [cut, ceiling]. It is the residual of
    Chebyshev iteration, in the coupled form u ← K r + β u, r ← r - α K u.
    """
    centre, radius = (ceiling + cut) / 2, (ceiling - cut) / 2
    alpha = 1 / centre
    gains, keeps = [1.0, -alpha], [0.0, 1.0]
    for step in range(1, int(np.ceil(np.arccosh(growth) / np.arccosh(centre / radius)))):
        beta = (radius * alpha) ** 2 / (2 if step == 1 else 4)
        alpha = 1 / (centre - beta / alpha)
        gains += [1.0, -alpha]
        keeps += [beta, 1.0]
    return np.array(gains), np.array(keeps)


def low_modes(squared: SquaredOperator, count: int, cut: float, ceiling: float, rng: np.random.Generator) -> np.ndarray:
    """Orthonormal rows whose span is close to that of the lowest modes of K², if about `count` lie below `cut`."""
    if count == 0:
        return np.empty((0, squared.size), squared.dtype)
    vectors: np.ndarray = rng.uniform(-1, 1, (count, squared.floats)).view(squared.dtype)
    squared.recur(vectors, *filter_steps(cut, ceiling, CONTRAST * np.sqrt(squared.size)), last=vectors)
    # Householder's Q is orthonormal even if the filter has left the vectors all but dependent.
    return qr(vectors.T, mode="economic", overwrite_a=True, check_finite=False)[0].T


def eigenvalue_counts(squared: SquaredOperator, squares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Roughly how many eigenvalues of K² on one side lie below each of `squares`.

    This is the kernel polynomial method. Fejér's damping keeps the density positive, and so the counts rising.
    """
    ceiling, degree = squared.ceiling(), 8 * round(np.sqrt(squared.size))
    traces = moments(squared, z2_noise(2 * WIDTH, squared.size, rng), ceiling, degree).mean(axis=0)
    angles, orders = np.arccos(np.minimum(2 * squares / ceiling - 1, 1)), np.arange(1, degree + 1)
    damped = traces[1:] * (1 - orders / (degree + 1)) / orders
    return (traces[0] * (np.pi - angles) - 2 * np.sin(np.outer(angles, orders)) @ damped) / np.pi
