"""Conjugate gradients for one vector."""

import numpy as np

from schwinger.errors import NumericalError
from schwinger.jit import FAST_MATH, kernel
from schwinger.linalg.counts import COUNTS
from schwinger.linalg.krylov import SquaredOperator, Stencil, hop


def root_times(operator: SquaredOperator, sides: np.ndarray) -> np.ndarray:
    """mass · sides[0] + K sides[1]. For white noise its covariance is M."""
    work = np.zeros((2, operator.size + operator.halo), complex).view(float)
    vectors = work[:, operator.halo : operator.halo + 2 * operator.size].view(complex)
    vectors[:] = sides * operator.phases.conj()
    _hop(operator.stencil, work.ravel(), 2.0 * operator.mass)
    COUNTS.add_hops(1)
    return vectors[0] * operator.phases[0] / 2


def solve(operator: SquaredOperator, source: np.ndarray, tolerance: float) -> np.ndarray:
    """M⁻¹ source, to this relative residual. It always starts from zero, so it is a function of its arguments alone."""
    residual, limit = (source * operator.phases[0].conj()).view(float), operator.step_limit
    solution, iterations = _solve(operator.stencil, operator.halo, operator.mass**2, residual, tolerance, limit)
    if iterations < 0:
        raise NumericalError(f"conjugate gradients did not reach {tolerance:g} in {limit} iterations")
    COUNTS.applications += iterations
    return solution.view(complex) * operator.phases[0]


@kernel()
def _hop(stencil: Stencil, work: np.ndarray, keep: float) -> None:
    hop(stencil, 0, work, keep)


@kernel(fastmath=FAST_MATH)
def _solve(
    stencil: Stencil, halo: int, mass_squared: float, residual: np.ndarray, tolerance: float, limit: int
) -> tuple[np.ndarray, int]:
    """The solution, and the number of iterations, or -1 if they did not converge."""
    size = residual.size
    solution, direction, work = np.zeros(size), np.zeros(size), np.zeros(2 * size + 4 * halo)
    product = work[halo : halo + size]  # the direction p, which two hops turn into 4 M p
    norm = step = keep = 0.0
    for n in range(size):
        norm += residual[n] * residual[n]
    goal = tolerance * tolerance * norm
    for iteration in range(limit):
        length = 0.0
        for n in range(size):
            solution[n] += step * direction[n]
            product[n] = direction[n] = residual[n] + keep * direction[n]
            length += direction[n] * direction[n]
        if not norm > goal:
            return solution, iteration if norm <= goal else -1
        step = norm / (mass_squared * length + hop(stencil, 1, work, 0.0) / 4)
        hop(stencil, 0, work, 4 * mass_squared)
        previous, norm = norm, 0.0
        for n in range(size):
            residual[n] -= step / 4 * product[n]
            norm += residual[n] * residual[n]
        keep = norm / previous
    return solution, -1
