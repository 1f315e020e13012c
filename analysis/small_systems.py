"""The paper's three small systems. Each sampler returns O and its derivatives, shaped (chains, steps)."""

from collections.abc import Callable

import numpy as np
from scipy.special import gamma

from schwinger.dos.slopes import Derivatives, curvature_by_difference

QUARTIC_DIMENSIONS = 40
QUARTIC_MEAN = QUARTIC_DIMENSIONS * gamma(3 / 4) / gamma(1 / 4)
WARM_UP = 100


def gaussian(dimensions: int, chains: int, steps: int, rng: np.random.Generator) -> tuple[np.ndarray, Derivatives]:
    """O = S = Σ x², drawn directly. ρ ∝ O^(D/2 - 1) exp(-O)."""
    squares = np.sum(rng.normal(scale=np.sqrt(0.5), size=(chains, steps, dimensions)) ** 2, axis=-1)
    return squares, _radial(squares, dimensions, force=4 * squares)


def quartic(
    chains: int, steps: int, rng: np.random.Generator, trajectory: float = 1.0
) -> tuple[np.ndarray, Derivatives]:
    """O = Σ x² under S = Σ x⁴, by hybrid Monte Carlo. Short trajectories give a long autocorrelation."""
    leaps = int(np.ceil(trajectory / 0.125))
    warm_up = int(WARM_UP / min(1, trajectory) ** 2)
    position = rng.uniform(-1, 1, (chains, QUARTIC_DIMENSIONS))
    sums = np.empty((2, chains, warm_up + steps))
    for step in range(warm_up + steps):
        # A varying length keeps trajectories from returning to their start.
        leap = trajectory / leaps * rng.uniform(0.5, 1.5, (chains, 1))
        x, momentum = position, rng.standard_normal(position.shape)
        energy = np.sum(momentum**2 / 2 + (x * x) ** 2, axis=1)
        for _ in range(leaps):
            x = x + leap / 2 * momentum
            momentum = momentum - leap * 4 * x * x * x
            x = x + leap / 2 * momentum
        accepted = np.sum(momentum**2 / 2 + (x * x) ** 2, axis=1) - energy < rng.exponential(size=chains)
        position = np.where(accepted[:, None], x, position)
        sums[:, :, step] = np.sum(position**2, axis=1), np.sum((position**2) ** 2, axis=1)
    squares, fourth_powers = sums[:, :, warm_up:]
    return squares, _radial(squares, QUARTIC_DIMENSIONS, force=8 * fourth_powers)


def _radial(squares: np.ndarray, dimensions: int, force: np.ndarray) -> Derivatives:
    """For O = Σ x², v = 2x and H = 2."""
    return Derivatives(4 * squares, np.full_like(squares, 2 * dimensions), 8 * squares, force)


def su3_trace(
    chains: int, steps: int, rng: np.random.Generator, by_difference: bool = False
) -> tuple[np.ndarray, Derivatives]:
    """O = Re Tr U under S = (O - 1)², by rejection from the Haar measure, so that samples are independent."""
    batches, missing = [], chains * steps
    while missing > 0:
        matrices = _haar_su3(min(3 * missing, 100_000), rng)
        matrices = matrices[(_trace(matrices).real - 1) ** 2 < rng.exponential(size=len(matrices))][:missing]
        batches.append(np.array([_trace(matrices).real, *_trace_derivatives(matrices, by_difference)]))
        missing -= len(matrices)
    values, *derivatives = np.hstack(batches).reshape(5, chains, steps)
    return values, Derivatives(*derivatives)


def su3_trace_expectation(function: Callable[[np.ndarray], np.ndarray] = np.positive) -> float:
    """<f(O)> by Weyl's integration formula. The integrand is periodic, so an even grid converges exponentially."""
    first, second = np.meshgrid(*[np.arange(64) * 2 * np.pi / 64] * 2)
    phases = np.array([first, second, -first - second])
    values = np.cos(phases).sum(axis=0)
    measure = np.prod(np.sin((phases - np.roll(phases, 1, axis=0)) / 2) ** 2, axis=0)
    return float(np.average(function(values), weights=measure * np.exp(-((values - 1) ** 2))))


def _haar_su3(count: int, rng: np.random.Generator) -> np.ndarray:
    first, second = rng.standard_normal((2, count, 6)).view(np.complex128)
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    second -= first * np.sum(first.conj() * second, axis=1, keepdims=True)
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    return np.stack([first, second, np.cross(first, second).conj()], axis=1)


def _trace(matrices: np.ndarray) -> np.ndarray:
    return np.trace(matrices, axis1=1, axis2=2)


def _gradient(matrices: np.ndarray) -> np.ndarray:
    """Σ_a λ_a ∂_a O, with U → exp(i ε_a λ_a) U. By the Fierz identity it is the traceless part of i (U - U†)."""
    hermitian = 1j * (matrices - matrices.conj().swapaxes(1, 2))
    return hermitian - _trace(hermitian)[:, None, None] * np.eye(3) / 3


def _norm(matrices: np.ndarray) -> np.ndarray:
    return np.sum(np.abs(_gradient(matrices)) ** 2, axis=(1, 2)) / 2


def _trace_derivatives(matrices: np.ndarray, by_difference: bool) -> Derivatives:
    values, norm, direction = _trace(matrices).real, _norm(matrices), _gradient(matrices)
    if by_difference:
        # The second-order term of exp(i ε v) cancels in a central difference.
        curvature = curvature_by_difference(lambda step: _norm(matrices + 1j * step * direction @ matrices))
    else:
        curvature = -_trace(direction @ direction @ matrices).real
    return Derivatives(norm, -16 / 3 * values, curvature, 2 * (values - 1) * norm)
