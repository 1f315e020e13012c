"""Masses from a staggered correlator C(t) = A cosh(m (T/2 - t)) + B (-1)^t, given for t = 0 to T/2.

The Goldstone pion's partner of opposite parity is a conserved charge, so the alternating term does not decay. It
cancels in S(t) = C(t) + C(t + 1) ∝ cosh(m (T/2 - t - ½)), from which every mass here is taken.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.gamma import fluctuations
from schwinger.statistics.joint import Covariance, covariance_of_means, hotelling_p_value
from schwinger.statistics.problems import Problem

MASS_RANGE = (1e-5, 100.0)
GOOD_FIT = 0.05
POOR_FIT = 0.01
SHORTEST_FIT = 3  # values of S, for two parameters and one degree of freedom


def effective_mass(correlator: Sequence[Estimate], t: int) -> Estimate:
    """The mass that fits C(t - 1), C(t) and C(t + 1) exactly."""
    return _fit(correlator, t - 1, t + 1, np.ones(2))


def fitted_mass(correlator: Sequence[Estimate], first: int | None = None) -> Estimate:
    """A fit from t = `first` to T/2. By default it starts one slice after the earliest range that fits well.

    The fit weighs each ln S(t) by its own variance, since weights from an estimated covariance matrix would make the
    error too small. The error and the p-value both take all correlations into account.
    """
    last = len(correlator) - 1
    latest = last - SHORTEST_FIT
    if any(value.error is None or (value.mean or 0) <= 0 for value in correlator):
        first = min(last // 2, latest) if first is None else first
        result = _fit(correlator, first, last, np.ones(last - first))
        return replace(result, details={"fit_range": [first, last], "p_value": None})

    sums = _neighbour_sums(np.array([value.mean for value in correlator]))
    chains = zip(*(fluctuations(value.obs) for value in correlator), strict=True)
    covariance = covariance_of_means([_neighbour_sums(np.array(chain)).T / sums for chain in chains])
    if first is None:
        good = [(_p_value(np.log(sums), covariance, start) or 0) >= GOOD_FIT for start in range(latest + 1)]
        first = next((start for start in range(2, latest) if good[start - 1] and good[start]), latest)
    p_value = _p_value(np.log(sums), covariance, first)
    result = _fit(correlator, first, last, 1 / np.diag(covariance.matrix)[first:])
    if p_value is None:
        seen = f"too few measurements to judge a fit from t = {first}"
        result = result.with_faults([Problem("too short", seen, "raise steps")])
    elif p_value < POOR_FIT:
        seen = f"one state does not describe t = {first} to {last} (p = {p_value:.1g})"
        cure = f"{'start later or ' * (first < latest)}use a longer lattice in time"
        result = result.with_faults([Problem("poor fit", seen, cure)])
    return replace(result, details={"fit_range": [first, last], "p_value": p_value})


def _neighbour_sums(correlator: np.ndarray) -> np.ndarray:
    return correlator[:-1] + correlator[1:]


def _residuals(log_sums: np.ndarray, distances: np.ndarray, mass: float) -> np.ndarray:
    return log_sums - np.logaddexp(mass * distances, -mass * distances)


def _fit(correlator: Sequence[Estimate], first: int, last: int, weights: np.ndarray) -> Estimate:
    distances = len(correlator) - 1.5 - np.arange(first, last)

    def mass(*means: float) -> float:
        log_sums = np.log(_neighbour_sums(np.array(means)))

        def slope(trial: float) -> float:
            """-½ dχ²/dm, with the amplitude at its best value."""
            residuals = _residuals(log_sums, distances, trial)
            residuals -= np.average(residuals, weights=weights)
            return float(weights * residuals @ (distances * np.tanh(trial * distances)))

        return brentq(slope, *MASS_RANGE, xtol=1e-14) if slope(MASS_RANGE[0]) > 0 > slope(MASS_RANGE[1]) else np.nan

    return derive(mass, *correlator[first : last + 1])


def _p_value(log_sums: np.ndarray, covariance: Covariance, first: int) -> float | None:
    """Of the correlated fit from `first` on. Differences of neighbours remove the amplitude."""
    count = len(log_sums) - first
    if covariance.freedom < 2 * count:
        return None
    distances = count - 0.5 - np.arange(count)
    inverse = np.linalg.pinv(np.diff(np.diff(covariance.matrix[first:, first:], axis=0), axis=1), hermitian=True)

    def chi_squared(mass: float) -> float:
        steps = np.diff(_residuals(log_sums[first:], distances, mass))
        return float(steps @ inverse @ steps)

    start = np.arccosh(max(1.0, np.exp(log_sums[-2] - log_sums[-1]) / 2 + 0.5))  # cosh(3m/2)/cosh(m/2) = 2 cosh m - 1
    best = minimize_scalar(chi_squared, bracket=(start, 1.01 * start + 1e-3))
    return hotelling_p_value(best.fun, count - 2, covariance.freedom)
