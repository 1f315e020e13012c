"""The boson mass from the flux correlator C(t) = <F(t) F(0)> / L, given for t = 0 to T/2.

C(t) is a contact term at the first slices, minus A cosh M(T/2 - t). Its sum over all t is 4π² <Q²> / V. A chain that
samples the sectors rightly gives no constant term: the contact term and the boson make up that sum between them. A
chain held at one Q adds the constant 4π² (Q² - <Q²>) / (V T).

The slices are strongly correlated, but the modes G(k) = Σ_t C(t) cos kt hardly are. So the fit is made to the modes,
each weighed by its own variance, with a free parameter for every slice outside the window. The constant is k = 0.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.fft import dct
from scipy.linalg import null_space
from scipy.optimize import brentq
from scipy.special import chdtrc

from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.gamma import fluctuations
from schwinger.statistics.masses import MassFit
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.series import analyse_chains
from schwinger.statistics.windows import Trial, Window, judged_fit, plateau, with_window_error

LEAD = 3 / 4  # closer than for mesons: the contact term dies within a slice or two, and the next state is at 3 M
THREE_BOSON_WEIGHT = 0.01  # as a share of the boson's; it grows as m², and is about this at m/g = 0.125
WEAKEST_SIGNAL = 5  # the amplitude A at the best mass, in units of its error
LIGHTEST, HEAVIEST = 0.1, 5.0  # the masses that are tried, as M T/2 and as M
TRIAL_MASSES = 60


def boson_mass(
    correlator: Sequence[Estimate], first: int | None = None, last: int | None = None, free_constant: bool = False
) -> Estimate:
    """A fit from t = `first`, which the data choose by default, to `last` or T/2.

    The fit is linear in the data, so slices without a signal get little weight and do no harm. With `free_constant`
    the result does not rest on <Q²>, which costs little if the other modes are far more precise.
    """
    half_time = len(correlator) - 1
    last = half_time if last is None else last
    latest = last - 2 - free_constant  # which leaves one degree of freedom
    window = Window(max(1, min(2, latest)) if first is None else first, last)
    window.check(half_time, 1, last - latest)
    if any(value.error is None for value in correlator):
        return judged_fit(_Fit(np.ones(half_time + 1), window, free_constant).estimate(correlator), window, None, "")

    means, errors = np.array([value.mean for value in correlator]), _errors_of_modes(correlator)
    shifts = []
    if first is None:
        window, shift = _chosen_window(lambda window: _Fit(errors, window, free_constant), means, window, latest)
        shifts = [shift]
    fit = _Fit(errors, window, free_constant)
    trial = fit.trial(means)
    cure = "use a longer lattice in time, and check that Q moves freely"
    cure = f"start later or {cure}" if window.first < latest else cure
    result = judged_fit(fit.estimate(correlator), window, trial.p_value, cure)
    if first is None and window.first == 1:
        seen = "the fit has to start at t = 1, where the contact term still moves the mass by several percent"
        result = result.with_faults([Problem(Kind.POOR_FIT, seen, "use a longer lattice in time")])
    if (signal := fit.signal(means)) < WEAKEST_SIGNAL:
        seen = f"from t = {window.first} on, the boson's term is only {max(signal, 0):.1f} errors from zero"
        cure = "raise steps, or sharpen it with `schwinger dos -o boson_mass`"
        result = result.with_faults([Problem(Kind.WEAK_SIGNAL, seen, cure)])
    result = with_window_error(result, shifts)
    return MassFit.of(result, derive(fit.amplitude, result, *correlator), dimension=3).mass


def _chosen_window(
    fit: Callable[[Window], "_Fit"], means: np.ndarray, earliest: Window, latest: int
) -> tuple[Window, float]:
    """The window, and how far the mass may still be off. Three-boson states are too faint to see in one ensemble, but
    shift the masses of all ensembles alike. So the fit starts where their share would be within half an error."""

    def outruns_them(first: int) -> bool:
        candidate = fit(Window(first, earliest.last))
        mass, gradient, _ = candidate.trial(means)
        return not candidate.three_boson_shift(mass) > np.linalg.norm(gradient) / 2

    soonest = next(filter(outruns_them, range(earliest.first, latest)), latest)
    found = plateau(
        lambda window: fit(window).trial(means), np.eye(len(means)), range(soonest, latest + 1), earliest.last, LEAD
    )
    chosen = fit(found.late)
    return found.late, np.fmax(found.unexplained_drift, chosen.three_boson_shift(chosen.mass(means)))


def _modes(correlator: np.ndarray) -> np.ndarray:
    """G(k) for k = 0, 2π/T, ... π, along the first axis."""
    return dct(correlator, type=1, axis=0)


def _errors_of_modes(correlator: Sequence[Estimate]) -> np.ndarray:
    slices = (fluctuations(value.obs) for value in correlator if value.obs is not None)
    chains = [_modes(np.array(chain)) for chain in zip(*slices, strict=True)]
    errors = np.array([analyse_chains(mode).error for mode in zip(*chains, strict=True)])
    errors[0] = max(errors[:2])  # Where Q is always 0, that mode has no variance, which must not make it exact.
    return errors


class _Fit:
    """Least squares on the modes in units of their errors, with the free parameters projected out."""

    def __init__(self, errors: np.ndarray, window: Window, free_constant: bool) -> None:
        slices = np.arange(len(errors))
        inside = (slices >= window.first) & (slices <= window.last)
        unit = np.eye(len(errors))
        whiten = _modes(unit) / errors[:, None]
        free = np.hstack([whiten[:, ~inside], unit[:, : int(free_constant)]])
        self._basis = null_space(free.T)
        self._project = self._basis.T @ whiten * inside
        self._distances = np.minimum(slices[-1] - slices, slices[-1] - window.first)
        self._masses = np.geomspace(LIGHTEST / slices[-1], HEAVIEST, TRIAL_MASSES)
        self._shapes = np.array([self._shape(mass)[0] for mass in self._masses])

    def _shape(self, mass: float) -> tuple[np.ndarray, np.ndarray]:
        """The boson's term as a unit vector, and that vector's derivative by the mass."""
        reach = self._distances[0]
        falling, rising = np.exp(mass * (self._distances - reach)), np.exp(-mass * (self._distances + reach))
        shape = -self._project @ (falling + rising)
        slope = -self._project @ ((self._distances - reach) * falling - (self._distances + reach) * rising)
        norm = np.linalg.norm(shape)
        return shape / norm, (slope - shape * (shape @ slope) / norm**2) / norm

    def signal(self, means: np.ndarray) -> float:
        return float(np.max(self._shapes @ (self._project @ means)))

    def mass(self, means: np.ndarray) -> float:
        """χ² is least where the data's component along the shape is largest."""
        data = self._project @ means
        best = int(np.argmax(self._shapes @ data))
        lower, upper = self._masses[np.clip([best - 1, best + 1], 0, TRIAL_MASSES - 1)]

        def slope(mass: float) -> float:
            return float(self._shape(mass)[1] @ data)

        return brentq(slope, lower, upper, xtol=1e-14) if slope(lower) > 0 > slope(upper) else np.nan

    def amplitude(self, mass: float, *means: float) -> float:
        """The best A of -A [exp(-M t) + exp(-M (T - t))] at this mass."""
        half_time = len(self._distances) - 1
        shape = -self._project @ np.exp(mass * (np.outer(self._distances, [1, -1]) - half_time)).sum(axis=1)
        return float(shape @ self._project @ means / (shape @ shape))

    def trial(self, means: np.ndarray) -> Trial:
        data, mass = self._project @ means, self.mass(means)
        shape, slope = self._shape(mass)
        amplitude = shape @ data if np.isfinite(mass) else self.signal(means)
        p_value = chdtrc(len(data) - 2, max(0, data @ data - amplitude**2))
        return Trial(mass, self._basis @ slope / (amplitude * slope @ slope), float(p_value))

    def three_boson_shift(self, mass: float) -> float:
        """A state of mass E and spectral weight w adds -w/2E exp(-E t) to the correlator."""
        half_time = len(self._distances) - 1
        t = np.arange(half_time + 1)
        one, three = ((np.exp(-e * t) + np.exp(-e * (2 * half_time - t))) / e for e in (mass, 3 * mass))
        return abs(self.mass(-one - THREE_BOSON_WEIGHT * three) - mass)

    def estimate(self, correlator: Sequence[Estimate]) -> Estimate:
        return derive(lambda *means: self.mass(np.array(means)), *correlator)
