"""Energies from correlators that are given for t = 0, 1, 2, ...

A meson's is C(t) = A cosh(m (T/2 - t)) + B (-1)^t up to t = T/2. Only staggered fermions have the term B. The Goldstone
pion's partner of opposite parity is a conserved charge, so it does not decay. It cancels in
S(t) = C(t) + C(t + 1) ∝ cosh(m (T/2 - t - ½)), from which every mass here is taken.

A Wilson loop falls as A exp(-V t), and so do its sums S(t).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy.optimize import brentq, least_squares, minimize_scalar

from schwinger.statistics.estimate import Estimate, derive, from_obs
from schwinger.statistics.gamma import fluctuations, systematic_error
from schwinger.statistics.joint import covariance_of_means, hotelling_p_value
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.windows import Trial, Window, judged_fit, plateau, with_window_error

MASS_RANGE = (1e-5, 100.0)
SHORTEST_FIT = 3  # values of S, for two parameters and one degree of freedom
LARGEST_NOISE = 0.15  # error over mean; a little beyond this, ln C(t) is no longer linear within two errors
LEAD = 2 / 3
EXCITED_MARGIN = 2  # the noise that pushes a mass up also makes a second state's share look smaller
EARLIEST_START = 2  # of a chosen window, which reaches far enough for this even if that takes it into the noise


class MassFit(NamedTuple):
    """M and A of C(t) = A [exp(-M t) + exp(-M (T - t))]."""

    mass: Estimate
    amplitude: Estimate

    @classmethod
    def of(cls, mass: Estimate, amplitude: Estimate) -> "MassFit":
        """From an amplitude that follows the mass. The mass gets it as a detail.

        A second state at 2 M that moves the mass by δ also adds the share δ/M to the slices themselves.
        """
        doubt = mass.details.get("window_error")
        if isinstance(doubt, float) and mass.mean and amplitude.mean and amplitude.obs is not None:
            obs = amplitude.obs + systematic_error(amplitude.mean * doubt / mass.mean, "amplitude", amplitude.obs)
            amplitude = from_obs(obs, amplitude.series).with_faults(amplitude.faults)
        details = {**mass.details, "amplitude_mean": amplitude.mean, "amplitude_error": amplitude.error}
        return cls(replace(mass, details=details), amplitude)


class _Decay(NamedTuple):
    """How ln S(t) depends on the energy m, through the `distances` d that fall by one with each slice."""

    is_periodic: bool

    def logarithm(self, mass: float, distances: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        return np.logaddexp(mass * distances, -mass * distances) if self.is_periodic else mass * distances

    def slopes(self, mass: float, distances: np.ndarray) -> np.ndarray:
        """The derivative of that by m."""
        return distances * np.tanh(mass * distances) if self.is_periodic else distances

    def best_mass(self, log_sums: np.ndarray, distances: np.ndarray, weights: np.ndarray) -> float:
        def slope(trial: float) -> float:
            """-½ dχ²/dm, with the amplitude at its best value."""
            residuals = log_sums - self.logarithm(trial, distances)
            residuals -= np.average(residuals, weights=weights)
            return float(weights * residuals @ self.slopes(trial, distances))

        return brentq(slope, *MASS_RANGE, xtol=1e-14) if slope(MASS_RANGE[0]) > 0 > slope(MASS_RANGE[1]) else np.nan

    def estimate(self, correlator: Sequence[Estimate], window: Window, weights: np.ndarray | None = None) -> Estimate:
        distances = _distances(correlator, window)
        weights = np.ones(len(distances)) if weights is None else weights
        return derive(
            lambda *means: self.best_mass(np.log(_neighbour_sums(np.array(means))), distances, weights),
            *correlator[window.first : window.last + 1],
        )


_COSH, _EXPONENTIAL = _Decay(True), _Decay(False)


def effective_mass(correlator: Sequence[Estimate], t: int) -> Estimate:
    """The mass that fits C(t - 1), C(t) and C(t + 1) exactly."""
    return _COSH.estimate(correlator, Window(t - 1, t + 1))


def fitted_mass(correlator: Sequence[Estimate], first: int | None = None, last: int | None = None) -> Estimate:
    """A fit from t = `first` to `last`, by default T/2. Without either, the data choose both.

    The fit weighs each ln S(t) by its own variance, since weights from an estimated covariance matrix would make the
    error too small. The error and the p-value both take all correlations into account.
    """
    half_time = len(correlator) - 1
    if last is None:
        last = _end_of_signal(correlator, EARLIEST_START) if first is None else half_time
    latest = last - SHORTEST_FIT
    window = Window(max(0, min(last // 2, latest)) if first is None else first, last)
    window.check(half_time, 0, SHORTEST_FIT)
    if not _have_logarithms(correlator[first : last + 1]):
        return judged_fit(_COSH.estimate(correlator, window), window, None, "")

    fits, shifts = _Fits(correlator, Window(first or 0, last), _COSH), []
    if first is None:
        starts = range(min(EARLIEST_START, latest), latest + 1)
        early, window, drift, *_ = plateau(fits.trial, fits.covariance.matrix, starts, last, LEAD)
        shifts = [drift, fits.shift_on_ending_sooner(window), EXCITED_MARGIN * fits.excited_shift(early, window)]
    is_early = first is not None and first < latest
    cure = "start later, or give no slices and let the data choose" if is_early else for_later_slices(correlator, last)
    return with_window_error(fits.result(window, cure), shifts)


def pion_fit(correlator: Sequence[Estimate], first: int | None = None, last: int | None = None) -> MassFit:
    """`fitted_mass`, and the amplitude that goes with it."""
    mass, half_time = fitted_mass(correlator, first, last), len(correlator) - 1
    window = Window(*cast(list[int], mass.details["fit_range"]))
    slices, distances = correlator[window.first : window.last + 1], _distances(correlator, window)
    noise = [(value.error or 1) / (value.mean or 1) if _have_logarithms(slices) else 1 for value in slices]
    weights = 1 / _neighbour_sums(np.array(noise)) ** 2

    def amplitude(energy: float, *means: float) -> float:
        """S(t) = A exp(-M T/2) · 2 cosh(M/2) · 2 cosh M(T/2 - t - ½)."""
        logs = np.log(_neighbour_sums(np.array(means))) - _COSH.logarithm(energy, distances)
        return np.exp(np.average(logs, weights=weights) + energy * half_time) / (2 * np.cosh(energy / 2))

    return MassFit.of(mass, derive(amplitude, mass, *slices))


def fitted_potential(loops: Sequence[Estimate], gap: float | None) -> Estimate:
    """V from the plateau of the loops W(r, t), which are given for t = 1, 2, ...

    `gap` is the least energy by which another state lies above the two static charges, or None if there is no other.
    Such a state may fall so slowly that it passes for a plateau, so the error allows for one at that gap.
    """
    correlator = [Estimate(1.0), *loops]
    last = _end_of_signal(correlator, 1)
    if not _have_logarithms(loops[:last]):
        return judged_fit(_EXPONENTIAL.estimate(correlator, Window(1, last)), Window(1, last), None, "")
    fits, cure = _Fits(correlator, Window(1, last), _EXPONENTIAL), for_later_slices(correlator, last)
    found = plateau(fits.trial, fits.covariance.matrix, range(1, last - SHORTEST_FIT + 1), last, LEAD)
    shifts = [found.drift, fits.shift_on_ending_sooner(found.late), fits.doubt_at_gap(found.late, gap) if gap else 0.0]
    result = with_window_error(fits.result(found.late, cure), shifts)
    if found.is_found:
        return result
    seen = f"the effective potential is still changing between t = {found.early.first} and {last}"
    return result.with_faults([Problem(Kind.NO_PLATEAU, seen, cure)])


def for_later_slices(correlator: Sequence[Estimate], last: int) -> str:
    is_whole = last == len(correlator) - 1
    return "use a longer lattice in time" if is_whole else "raise steps, so that later slices have a signal"


def _have_logarithms(values: Sequence[Estimate]) -> bool:
    return all(value.error is not None and (value.mean or 0) > 0 for value in values)


def _end_of_signal(correlator: Sequence[Estimate], earliest: int) -> int:
    """The last slice before one that is too noisy, but late enough for a fit from t = `earliest`."""
    for t in range(earliest + SHORTEST_FIT + 1, len(correlator)):
        if (correlator[t].error or 0) > LARGEST_NOISE * (correlator[t].mean or 0):
            return t - 1
    return len(correlator) - 1


class _Fits:
    """Fits to the means of ln S(t), in any window within `reach`."""

    def __init__(self, correlator: Sequence[Estimate], reach: Window, decay: _Decay) -> None:
        self._correlator, self._decay = correlator, decay
        used = correlator[reach.first : reach.last + 1]
        sums = _neighbour_sums(np.array([value.mean for value in used]))
        chains = zip(*(fluctuations(value.obs) for value in used if value.obs is not None), strict=True)
        self.covariance = covariance_of_means([_neighbour_sums(np.array(chain)).T / sums for chain in chains])
        self._log_sums, self._distances, self._offset = np.log(sums), _distances(correlator, reach), reach.first

    def weights(self, window: Window) -> np.ndarray:
        return 1 / np.diag(self.covariance.matrix)[self._rows(window)]

    def result(self, window: Window, cure: str) -> Estimate:
        estimate = self._decay.estimate(self._correlator, window, self.weights(window))
        return judged_fit(estimate, window, self.trial(window).p_value, cure)

    def shift_on_ending_sooner(self, window: Window) -> float:
        """By a quarter of the window."""
        last = max(window.first + SHORTEST_FIT, window.last - (window.last - window.first) // 4)
        return self.trial(Window(window.first, last)).mass - self.trial(window).mass

    def doubt_at_gap(self, window: Window, gap: float) -> float:
        """How far the energy of an exponential moves if the fit has a term exp(-gap t) too, with that shift's error."""
        rows, roots = self._rows(window), np.sqrt(self.weights(window))
        distances = self._distances[rows] - self._distances[rows[0]]
        terms = np.column_stack([distances, np.ones(len(rows)), np.exp(gap * distances)])
        change = np.linalg.pinv(roots[:, None] * terms)[0] * roots - self.trial(window).gradient[rows]
        variance = change @ self.covariance.matrix[np.ix_(rows, rows)] @ change
        return float(np.sqrt((change @ self._log_sums[rows]) ** 2 + variance))

    def trial(self, window: Window) -> Trial:
        rows, weights = self._rows(window), self.weights(window)
        distances = self._distances[rows]
        mass = self._decay.best_mass(self._log_sums[rows], distances, weights)
        slopes = self._decay.slopes(mass, distances)
        slopes = slopes - np.average(slopes, weights=weights)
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
        distances, logarithm = self._distances[rows], self._decay.logarithm

        def cleaned(mass: float, gap: float, share: float) -> np.ndarray:
            log_ratio = logarithm(mass + gap, distances) - logarithm(mass, distances)
            return self._log_sums[rows] - np.log1p(share * np.exp(log_ratio - log_ratio[0]))

        def steps(parameters: np.ndarray) -> np.ndarray:
            return np.diff(cleaned(*parameters) - logarithm(parameters[0], distances)) / errors

        # A gap far below the mass could mimic any change of the mass.
        bounds = ([0, mass / 2, -0.99], np.inf)
        best = least_squares(steps, [mass, 2 * mass, 0.1], bounds=bounds).x
        inside = self._rows(window) - rows[0]
        return mass - self._decay.best_mass(cleaned(*best)[inside], distances[inside], self.weights(window))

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
            steps = np.diff(self._log_sums[rows] - self._decay.logarithm(trial, self._distances[rows]))
            return float(steps @ inverse @ steps)

        start = mass if np.isfinite(mass) else 0.0
        best = minimize_scalar(chi_squared, bracket=(start, 1.01 * start + 1e-3))
        return hotelling_p_value(best.fun, count - 2, freedom)


def _neighbour_sums(correlator: np.ndarray) -> np.ndarray:
    return correlator[:-1] + correlator[1:]


def _distances(correlator: Sequence[Estimate], window: Window) -> np.ndarray:
    """T/2 - t - ½ for each S(t) of the window."""
    return len(correlator) - 1.5 - np.arange(*window)
