"""The lowest state of a correlator that is too noisy, or alternates too strongly, for a fit to its logarithm.

    C(t) = A c(M, t) + B (-1)^t c(M', t) + A₂ c(M₂, t),        c(E, t) = exp(-E t) + exp(-E (T - t))

Only staggered fermions have the second term, a partner of the opposite parity, which may be the lighter state. The
third is an excited state, which a fit has if the data choose its window. The fit is to C(t) itself, so a slice without
a signal gets little weight and does no harm.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from schwinger.statistics.estimate import Estimate, derive, unknown
from schwinger.statistics.gamma import fluctuations, load_pyerrors
from schwinger.statistics.joint import covariance_of_means, hotelling_p_value
from schwinger.statistics.masses import EARLIEST_START, LEAD, MassFit, for_later_slices
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.windows import Trial, Window, judged_fit, plateau, with_window_error

LIGHTEST, HEAVIEST = 0.1, 5.0  # the energies that are tried, as E T/2 and as E
TRIAL_ENERGIES = 40
LARGEST_NOISE = 0.3  # error over mean, where the signal is taken to end
REACH = 1.5  # a chosen window ends this far beyond the signal, since later slices tell the noise that all slices share
# Weights from a covariance with ν degrees of freedom make the error too small, by the fit's own degrees over ν.
FREEDOM_FOR_CORRELATIONS = 15
LARGEST_ERROR = 0.1  # as a share of the mass; beyond it the fit is not linear within its errors, or has no plateau
LARGEST_CROWDED_ERROR = 0.05  # with less precision, two close states look like one that lies between them
WEAKEST_SIGNAL = 5  # the state's term at the first slice, in errors


class _State(NamedTuple):
    """One beside the lowest. It may be too faint to fix its energy, so ln(E/M) = centre ± width counts as a datum."""

    sign: int  # its term has this to the power t
    centre: float
    width: float


_PARTNER = _State(-1, 0.0, 2.0)
_EXCITED, _CLOSELY_EXCITED = _State(1, np.log(2), 0.3), _State(1, np.log(1.4), 0.15)
CLOSER = 1.5  # in widths; the error takes in the shift of the mass if the excited state is expected this much lower


class Spectrum(NamedTuple):
    """What a channel is known to hold beside its lowest state."""

    has_partner: bool = False
    is_crowded: bool = False
    """Whether further states lie so close above, and are so strong, that they can pass for a plateau."""

    def span(self, with_excited: bool) -> int:
        """The least last - first of a fit."""
        return 2 + 2 * self.has_partner + with_excited

    @property
    def least_half_time(self) -> int:
        """For the data to have two starts to choose from."""
        return EARLIEST_START + 1 + self.span(True)


def lowest_state(
    correlator: Sequence[Estimate], spectrum: Spectrum, first: int | None = None, last: int | None = None
) -> MassFit:
    """A fit from t = `first` to `last`, by default T/2. Without either, the data choose both."""
    half_time, span = len(correlator) - 1, spectrum.span(first is None)
    reach = Window(1 if first is None else first, half_time if last is None else last)
    reach.check(half_time, 1, span)
    if not all(value.error for value in correlator[reach.first : reach.last + 1]):
        inherited = (fault for value in correlator[reach.first : reach.last + 1] for fault in value.faults)
        missing = unknown(*inherited, Problem(Kind.NO_ERROR, "this fit needs the errors of its slices", "raise steps"))
        return MassFit(missing, missing)
    partners = [_PARTNER] * spectrum.has_partner
    if first is not None:
        return _Fits(correlator, reach, partners).result(
            reach, "start later, or give no slices and let the data choose"
        )

    last = min(half_time, max(spectrum.least_half_time, round(REACH * _end_of_signal(correlator))))
    fits = _Fits(correlator, Window(1, last), [*partners, _CLOSELY_EXCITED if spectrum.is_crowded else _EXCITED])
    found = plateau(fits.trial, fits.covariance.matrix, range(EARLIEST_START, last - span + 1), last, LEAD)
    doubt, cure = np.hypot(found.drift, fits.shift_by_closer_state(found.late)), for_later_slices(correlator, last)
    mass, gradient, _ = fits.trial(found.late)
    error, faults = np.sqrt(doubt**2 + gradient @ fits.covariance.matrix @ gradient), []
    if not (found.is_found and error <= mass * (LARGEST_CROWDED_ERROR if spectrum.is_crowded else LARGEST_ERROR)):
        seen = f"between t = {found.early.first} and {last} the lowest state cannot be told from those above it"
        faults = [Problem(Kind.NO_PLATEAU, seen, cure)]
    return fits.result(found.late, cure, float(doubt), faults)


def best_combination(matrices: Sequence[Sequence[Sequence[Estimate]]], t: int) -> np.ndarray | None:
    """The v that solves C(t + 1) v = λ C(t) v with the largest λ, or None unless C(t) is clearly positive.

    `matrices` holds C[t][sink][source]. v · C v is then the correlator of the operator with the least share of other
    states. Alternating states have a negative λ, and their terms are positive at an odd t.
    """
    pyerrors, pair = load_pyerrors(), np.array(matrices[t : t + 2], dtype=object)
    if not all(entry.error for entry in pair.flat):
        return None
    means, errors = (np.vectorize(lambda entry, key=key: getattr(entry, key))(pair[0]) for key in ("mean", "error"))
    if (np.diag(means) <= WEAKEST_SIGNAL * np.diag(errors)).any() or np.linalg.eigvalsh(means)[0] <= 0:
        return None
    return pyerrors.Corr(list(np.frompyfunc(lambda entry: entry.obs, 1, 1)(pair))).GEVP(0, 1, sort=None)[0]


def _end_of_signal(correlator: Sequence[Estimate]) -> int:
    """C(t - 1) + 2 C(t) + C(t + 1) has little of an alternating term."""
    for t in range(EARLIEST_START, len(correlator) - 1):
        smooth = np.dot([0.25, 0.5, 0.25], [value.mean or 0 for value in correlator[t - 1 : t + 2]])
        if (correlator[t].error or 0) > LARGEST_NOISE * smooth:
            return t - 1
    return len(correlator) - 1


class _Solution(NamedTuple):
    """The parameters are ln E of each state, and then each state's term at the window's first slice."""

    parameters: np.ndarray
    gradients: np.ndarray
    """Their derivatives by the data, as rows."""
    chi_squared: float


class _Fits:
    """Fits of the lowest state and the `others` to the means of C(t), in any window within `reach`."""

    def __init__(self, correlator: Sequence[Estimate], reach: Window, others: Sequence[_State]) -> None:
        self._used, self._offset = correlator[reach.first : reach.last + 1], reach.first
        self._half_time, self._others, self._states = len(correlator) - 1, others, 1 + len(others)
        self._means = np.array([value.mean for value in self._used])
        chains = zip(*(fluctuations(value.obs) for value in self._used if value.obs is not None), strict=True)
        self.covariance = covariance_of_means([np.array(chain).T for chain in chains])
        self._logs = np.linspace(np.log(LIGHTEST / self._half_time), np.log(HEAVIEST), TRIAL_ENERGIES)
        self._best = cache(self._fit)

    def trial(self, window: Window) -> Trial:
        best, gradient = self._best(window, self._is_correlated(window)), np.zeros(len(self._means))
        is_inside = self._logs[1] < best.parameters[0] < self._logs[-2] and best.parameters[self._states] > 0
        mass = np.exp(best.parameters[0]) if is_inside else np.nan
        gradient[self._rows(window)] = mass * best.gradients[0]
        return Trial(mass, gradient, self._p_value(window))

    def result(self, window: Window, cure: str, doubt: float = np.nan, faults: Sequence[Problem] = ()) -> MassFit:
        """To first order in the data. `doubt` is the error that comes from the choice of the window."""
        trial, rows = self.trial(window), self._rows(window)
        best, slices = self._best(window, self._is_correlated(window)), [self._used[row] for row in rows]

        def parameter(number: int, factor: float, value: float) -> Estimate:
            gradient = factor * best.gradients[number]
            return derive(lambda *means: value + gradient @ (means - self._means[rows]), *slices)

        mass = judged_fit(parameter(0, trial.mass, trial.mass), window, trial.p_value, cure)
        term = parameter(self._states, 1.0, best.parameters[self._states])
        is_clear = (mass.error or np.inf) <= LARGEST_ERROR * trial.mass
        if not (is_clear and (term.mean or 0) >= WEAKEST_SIGNAL * (term.error or np.inf)):
            seen = f"from t = {window.first} on, the correlator is too noisy to fix a mass"
            mass = mass.with_faults([Problem(Kind.WEAK_SIGNAL, seen, "raise steps")])
        mass = with_window_error(mass, [doubt]).with_faults(faults)
        decay = np.array([window.first, 2 * self._half_time - window.first])
        return MassFit.of(mass, derive(lambda energy, size: size / np.exp(-energy * decay).sum(), mass, term))

    def shift_by_closer_state(self, window: Window) -> float:
        """Of the mass, if the last state is expected at a lower energy."""
        closer = self._fit(window, self._is_correlated(window), CLOSER)
        return np.exp(closer.parameters[0]) - self.trial(window).mass

    def _rows(self, window: Window) -> np.ndarray:
        return np.arange(window.first, window.last + 1) - self._offset

    def _freedom(self, window: Window) -> int:
        """Each further state has two parameters, and brings one datum."""
        return len(self._rows(window)) - 1 - self._states

    def _can_invert(self, window: Window) -> bool:
        return self.covariance.freedom >= 2 * len(self._rows(window))

    def _is_correlated(self, window: Window) -> bool:
        return self._can_invert(window) and self.covariance.freedom >= FREEDOM_FOR_CORRELATIONS * self._freedom(window)

    def _p_value(self, window: Window) -> float | None:
        """Of the correlated fit."""
        if not self._can_invert(window):
            return None
        return hotelling_p_value(self._best(window, True).chi_squared, self._freedom(window), self.covariance.freedom)

    def _whitening(self, window: Window, is_correlated: bool) -> np.ndarray:
        """The matrix that turns residuals into the terms of χ."""
        matrix = self.covariance.matrix[np.ix_(self._rows(window), self._rows(window))]
        errors = np.sqrt(np.diag(matrix))
        if not is_correlated:
            return np.diag(1 / errors)
        values, vectors = np.linalg.eigh(matrix / np.outer(errors, errors))
        return (vectors / np.sqrt(values.clip(1e-14))).T / errors

    def _shapes(self, logs: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """c(E, t) / c(E, first) as [t, energy], and its derivative by ln E."""
        distances = (self._half_time - np.arange(window.first, window.last + 1))[:, None] * np.exp(logs)
        log_cosh, slopes = np.logaddexp(distances, -distances), distances * np.tanh(distances)
        shapes = np.exp(log_cosh - log_cosh[0])
        return shapes, shapes * (slopes - slopes[0])

    def _fit(self, window: Window, is_correlated: bool, closer: float = 0.0) -> _Solution:
        whiten, states = self._whitening(window, is_correlated), self._states
        target = whiten @ self._means[self._rows(window)]
        own_signs, centres, widths = np.reshape(self._others, (-1, 3)).T
        signs = np.append(1, own_signs) ** np.arange(len(target))[:, None]
        prior = (np.eye(states)[1:] - np.eye(1, states)) / widths[:, None]
        expected = centres / widths - closer * (np.arange(1, states) == states - 1)

        def terms(logs: np.ndarray) -> np.ndarray:
            return whiten @ (signs * self._shapes(logs, window)[0])

        def residuals(logs: np.ndarray) -> np.ndarray:
            """With the best amplitudes for these energies."""
            basis = np.linalg.qr(terms(logs)).Q
            return np.append(target - basis @ (target @ basis), prior @ logs - expected)

        start = self._start(window, whiten, target)
        start = np.append(start, start[0] + centres[len(start) - 1 :])
        logs = least_squares(residuals, start, bounds=(self._logs[0] - 1, self._logs[-1] + 1)).x
        sizes = np.linalg.lstsq(terms(logs), target)[0]
        by_energy = whiten @ (signs * self._shapes(logs, window)[1] * sizes)
        design = np.block([[by_energy, terms(logs)], [prior, np.zeros_like(prior)]])
        norms = np.linalg.norm(design, axis=0).clip(1e-300)
        gradients = (np.linalg.pinv(design / norms) / norms[:, None])[:, : len(target)] @ whiten
        return _Solution(np.append(logs, sizes), gradients, float(np.sum(residuals(logs) ** 2)))

    def _start(self, window: Window, whiten: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The best ln M, and ln M' if there is a partner, among the trial energies. χ² can have several minima."""
        shapes = self._shapes(self._logs, window)[0]
        plain, alternating = (whiten * sign ** np.arange(len(target)) @ shapes for sign in (1, -1))
        plain, alternating = (each / np.linalg.norm(each, axis=0) for each in (plain, alternating))
        if _PARTNER not in self._others:
            return self._logs[[np.argmax(target @ plain)]]
        own, other, overlap = (target @ plain)[:, None], target @ alternating, plain.T @ alternating
        explained = (own - overlap * other) ** 2 / (1 - overlap**2).clip(1e-12) + other**2
        explained -= (np.subtract.outer(self._logs, self._logs) / _PARTNER.width) ** 2
        return self._logs[list(np.unravel_index(explained.argmax(), explained.shape))]
