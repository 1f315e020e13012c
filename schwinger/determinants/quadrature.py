"""v† log(D†D) v by Lanczos quadrature, with a bound on the error."""

from functools import lru_cache

import numpy as np

from schwinger.errors import InputError, NumericalError
from schwinger.lattice.staggered.hopping import Hopping
from schwinger.linalg import krylov
from schwinger.linalg.krylov import empty_rows

# Rounding moves the eigenvalues of K by about 1e-15, which a lighter mass would not hide on a field with a zero mode.
LIGHTEST_MASS, HEAVIEST_MASS = 1e-12, 1e12
RULE_ERROR = 2e-11  # of `rational_log`, at any point of the spectrum


def check_mass(mass: float) -> None:
    if not LIGHTEST_MASS <= mass <= HEAVIEST_MASS:
        raise InputError(
            f"a stochastic determinant needs a mass between {LIGHTEST_MASS:g} and {HEAVIEST_MASS:g}, not {mass}: "
            "the error bound of Lanczos quadrature rests on D†D ≥ mass² > 0"
        )


@lru_cache(maxsize=8)
def rational_log(mass: float) -> tuple[np.ndarray, np.ndarray]:
    """Roots t and weights w > 0 with log(1 + λ/m²) = Σ w λ / (t² + λ) for 0 ≤ λ ≤ 4, the whole range of K².

    This is the trapezoidal rule in log s for ∫ λ ds / ((m² + s)(m² + s + λ)), whose error is 4π exp(-2π²/spacing).
    Each of its two geometric tails is replaced by the one node that has the same first two moments.
    """
    spacing, margin = 0.7, 8.0
    nodes = np.exp(np.arange(np.log(mass**2) - margin, np.log(mass**2 + 4) + margin + spacing, spacing))
    ratio = np.exp(-spacing)
    tail_sum, tail_mean = ratio / (1 - ratio), ratio / (1 + ratio)
    weights = spacing * np.concatenate([[nodes[0] * tail_sum], nodes, [nodes[-1] * tail_sum / tail_mean**2]])
    shifts = mass**2 + np.concatenate([[nodes[0] * tail_mean], nodes, [nodes[-1] / tail_mean]])
    return np.sqrt(shifts), weights / shifts


def step_limit(sites: int) -> int:
    """Exact arithmetic ends within 2 `sites` steps. Rounding delays that, as converged eigenvalues appear again."""
    return 1000 + 40 * sites


def log_forms(hopping: Hopping, mass: float, vectors: np.ndarray, parity: int, tolerance: float) -> np.ndarray:
    """v† log(D†D) v for each row v on the sites of one parity, to within `tolerance` + RULE_ERROR |v|²."""
    vectors = np.ascontiguousarray(vectors, complex)
    roots, weights = rational_log(mass)
    values, limit = np.empty(len(vectors)), step_limit(hopping.sites)
    fractions = empty_rows(2 * len(roots))
    passes = krylov.lanczos(
        hopping.operator, vectors, parity, roots, weights, np.log(mass**2), tolerance, limit, fractions, values
    )
    if passes < 0:
        raise NumericalError(
            f"Lanczos quadrature did not reach an error of {tolerance:.1g} in {limit} steps at mass {mass:g}; "
            "use a heavier mass or the exact determinant"
        )
    hopping.passes += passes
    return values
