"""Masses from a meson correlator C(t) = A cosh(m (T/2 - t)) + B (-1)^t, given for t = 0 to T/2.

Only staggered fermions have the term B. The Goldstone pion's partner of opposite parity is a conserved charge, so it
does not decay. It cancels in S(t) = C(t) + C(t + 1) ∝ cosh(m (T/2 - t - ½)), from which every mass here is taken.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq, least_squares, minimize_scalar

from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.gamma import fluctuations
from schwinger.statistics.joint import covariance_of_means, hotelling_p_value
from schwinger.statistics.windows import Trial, Window, judged_fit, plateau, with_window_error

MASS_RANGE = (1e-5, 100.0)
SHORTEST_FIT = 3  # values of S, for two parameters and one degree of freedom
LARGEST_NOISE = 0.15  # error over mean; a little beyond this, ln C(t) is no longer linear within two errors
LEAD = 2 / 3
EXCITED_MARGIN = 2  # the noise that pushes a mass up also makes a second state's share look smaller
EARLIEST_START = 2  # of a chosen window, which reaches far enough for this even if that takes it into the noise


def effective_mass(correlator: Sequence[Estimate], t: int) -> Estimate:
    """The mass that fits C(t - 1), C(t) and C(t + 1) exactly."""
    return _estimate(correlator, Window(t - 1, t + 1), np.ones(2))


def fitted_mass(correlator: Sequence[Estimate], first: int | None = None, last: int | None = None) -> Estimate:
    """A fit from t = `first` to `last`, by default T/2. Without `first` the data choose both ends.

    The fit weighs each ln S(t) by its own variance, since weights from an estimated covariance matrix would make the
    error too small. The error and the p-value both take all correlations into account.
    """
    if first is not None or last is not None:
        return _fitted(correlator, first, len(correlator) - 1 if last is None else last)
    # The mass leans on its last slices, so outliers can carry it where they do not yet carry any one slice.
    last = _end_of_signal(correlator)
    longest = result = _fitted(correlator, None, last)
    sound_slices = all(value.reliable for value in correlator[EARLIEST_START : last + 1])
    while sound_slices and [fault.kind for fault in result.faults] == ["rare values"]:
        last -= 1 + last // 10
        if last < EARLIEST_START + SHORTEST_FIT:
            return longest
        result = _fitted(correlator, None, last)
    return result if result.reliable else longest


def _fitted(correlator: Sequence[Estimate], first: int | None, last: int) -> Estimate:
    half_time = len(correlator) - 1
    latest = last - SHORTEST_FIT
    window = Window(max(0, min(last // 2, latest)) if first is None else first, last)
    window.check(half_time, 0, SHORTEST_FIT)
    if any(value.error is None or (value.mean or 0) <= 0 for value in correlator[first : last + 1]):
        return judged_fit(_estimate(correlator, window, np.ones(last - window.first)), window, None, "")

    fits = _Fits(correlator, Window(first or 0, last))
    shifts = []
    if first is None:
        starts = range(min(EARLIEST_START, latest), latest + 1)
        early, window, drift, _ = plateau(fits.trial, fits.covariance.matrix, starts, last, LEAD)
        shorter = Window(window.first, max(window.first + SHORTEST_FIT, last - (last - window.first) // 4))
        shifts = [drift, fits.trial(shorter).mass - fits.trial(window).mass]
        shifts.append(EXCITED_MARGIN * fits.excited_shift(early, window))
    if first is not None and first < latest:
        cure = "start later, or give no slices and let the data choose"
    else:
        cure = (
            "use a longer lattice in time" if last == half_time else "raise steps, so that later slices have a signal"
        )
    result = judged_fit(_estimate(correlator, window, fits.weights(window)), window, fits.trial(window).p_value, cure)
    return with_window_error(result, shifts, "meson")


def _end_of_signal(correlator: Sequence[Estimate]) -> int:
    """The last slice before one that is too noisy, or that has a kind of problem which the first slices do not."""
    shortest = EARLIEST_START + SHORTEST_FIT
    shared = {fault.kind for value in correlator[EARLIEST_START : shortest + 1] for fault in value.faults}
    for t, value in enumerate(correlator[shortest + 1 :], shortest + 1):
        is_noise = (value.error or 0) > LARGEST_NOISE * (value.mean or 0)
        if is_noise or any(fault.kind not in shared for fault in value.faults):
            return t - 1
    return len(correlator) - 1


class _Fits:
    """Fits to the means of ln S(t), in any window within `reach`."""

    def __init__(self, correlator: Sequence[Estimate], reach: Window) -> None:
        used = correlator[reach.first : reach.last + 1]
        sums = _neighbour_sums(np.array([value.mean for value in used]))
        chains = zip(*(fluctuations(value.obs) for value in used if value.obs is not None), strict=True)
        self.covariance = covariance_of_means([_neighbour_sums(np.array(chain)).T / sums for chain in chains])
        self._log_sums, self._distances, self._offset = np.log(sums), _distances(correlator, reach), reach.first

    def weights(self, window: Window) -> np.ndarray:
        return 1 / np.diag(self.covariance.matrix)[self._rows(window)]

    def trial(self, window: Window) -> Trial:
        rows, weights = self._rows(window), self.weights(window)
        distances = self._distances[rows]
        mass = _best_mass(self._log_sums[rows], distances, weights)
        slopes = distances * np.tanh(mass * distances)
        slopes -= np.average(slopes, weights=weights)
        gradient = np.zeros(len(self._log_sums))
        gradient[rows] = weights * slopes / (weights @ slopes**2)
        return Trial(mass, gradient, self._p_value(rows, mass))

    def excited_shift(self, early: Window, window: Window) -> float:
        """How far a second state, fitted from half way to the `early` start, moves the window's mass.

        A state that decays slowly can hide in the noise of the window, and still shows in the slices before it.
        """
        rows = self._rows(Window(max(1, early.first // 2), window.last))
        mass = self.trial(window).mass
        if len(rows) <= SHORTEST_FIT + 1 or not np.isfinite(mass):
            return np.nan
        errors = np.sqrt(np.diag(np.diff(np.diff(self.covariance.matrix[np.ix_(rows, rows)], axis=0), axis=1)))
        distances = self._distances[rows]

        def cleaned(mass: float, gap: float, share: float) -> np.ndarray:
            log_ratio = _log_cosh((mass + gap) * distances) - _log_cosh(mass * distances)
            return self._log_sums[rows] - np.log1p(share * np.exp(log_ratio - log_ratio[0]))

        def steps(parameters: np.ndarray) -> np.ndarray:
            return np.diff(_residuals(cleaned(*parameters), distances, parameters[0])) / errors

        # A gap far below the mass could mimic any change of the mass.
        bounds = ([0, mass / 2, -0.99], np.inf)
        best = least_squares(steps, [mass, 2 * mass, 0.1], bounds=bounds).x
        inside = self._rows(window) - rows[0]
        return mass - _best_mass(cleaned(*best)[inside], distances[inside], self.weights(window))

    def _rows(self, window: Window) -> np.ndarray:
        return np.arange(*window) - self._offset

    def _p_value(self, rows: np.ndarray, mass: float) -> float | None:
        """Of the correlated fit, on as many evenly spaced slices as the covariance can be inverted for."""
        matrix, freedom = self.covariance
        count = min(len(rows), freedom // 2)
        if count < SHORTEST_FIT:
            return None
        rows = rows[np.linspace(0, len(rows) - 1, count).round().astype(int)]
        # Differences of neighbours remove the amplitude.
        inverse = np.linalg.pinv(np.diff(np.diff(matrix[np.ix_(rows, rows)], axis=0), axis=1), hermitian=True)

        def chi_squared(trial: float) -> float:
            steps = np.diff(_residuals(self._log_sums[rows], self._distances[rows], trial))
            return float(steps @ inverse @ steps)

        start = mass if np.isfinite(mass) else 0.0
        best = minimize_scalar(chi_squared, bracket=(start, 1.01 * start + 1e-3))
        return hotelling_p_value(best.fun, count - 2, freedom)


def _neighbour_sums(correlator: np.ndarray) -> np.ndarray:
    return correlator[:-1] + correlator[1:]


def _distances(correlator: Sequence[Estimate], window: Window) -> np.ndarray:
    """T/2 - t - ½ for each S(t) of the window."""
    return len(correlator) - 1.5 - np.arange(*window)


def _log_cosh(x: np.ndarray) -> np.ndarray:
    """Up to a constant."""
    return np.logaddexp(x, -x)


def _residuals(log_sums: np.ndarray, distances: np.ndarray, mass: float) -> np.ndarray:
    return log_sums - _log_cosh(mass * distances)


def _best_mass(log_sums: np.ndarray, distances: np.ndarray, weights: np.ndarray) -> float:
    def slope(trial: float) -> float:
        """-½ dχ²/dm, with the amplitude at its best value."""
        residuals = _residuals(log_sums, distances, trial)
        residuals -= np.average(residuals, weights=weights)
        return float(weights * residuals @ (distances * np.tanh(trial * distances)))

    return brentq(slope, *MASS_RANGE, xtol=1e-14) if slope(MASS_RANGE[0]) > 0 > slope(MASS_RANGE[1]) else np.nan


def _estimate(correlator: Sequence[Estimate], window: Window, weights: np.ndarray) -> Estimate:
    distances = _distances(correlator, window)
    return derive(
        lambda *means: _best_mass(np.log(_neighbour_sums(np.array(means))), distances, weights),
        *correlator[window.first : window.last + 1],
    )
