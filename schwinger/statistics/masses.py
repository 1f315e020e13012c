"""Energies from correlators that are given for t = 0, 1, 2, ...: which slices to fit, and what to think of the fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from schwinger.statistics.estimate import Estimate, derive, from_obs
from schwinger.statistics.gamma import fluctuations, load_pyerrors, systematic_error
from schwinger.statistics.joint import Covariance, covariance_of_means
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.states import (
    CLOSELY_EXCITED,
    CONSERVED_PARTNER,
    EXCITED,
    HEAVIER_PARTNER,
    MASS_RANGE,
    PARTNER,
    Fits,
    State,
)
from schwinger.statistics.windows import Window, judged_fit, plateau, with_window_error

EARLIEST_START = 2  # of a chosen window, if there are excited states and the lattice allows
LEAD = 2 / 3
EXCITED_MARGIN = 1.5  # on the widths of what is expected of an excited state, which are only rough
LARGEST_ERROR = 0.1  # as a share of the mass; beyond it the fit is not linear within its errors, or has no plateau
LEAST_UNCANCELLED = 0.05  # the share of its terms that the correlator of a combination of operators must keep
WEAKEST_SIGNAL = 5  # the state's term at the first slice, in errors


class Spectrum(NamedTuple):
    """What a correlator is known to hold beside its lowest state."""

    partner: State | None = None
    excited: State | None = EXCITED
    """A fit has it only if the data choose the window."""
    largest_error: float = LARGEST_ERROR
    has_skewed_noise: bool = False
    """Whether the noise is a factor on the signal, so that a noisy slice usually comes out too low."""
    static_time: int = 0
    """For a Wilson loop, the lattice's T."""
    further: State | None = None
    """One more that a chosen window must allow for."""

    def others(self, is_chosen: bool) -> list[State]:
        """A window that the data choose starts early, where the heavier states of both signs still show."""
        heavier = HEAVIER_PARTNER if self.partner == PARTNER else None
        return [state for state in (self.partner, *[heavier, self.further, self.excited] * is_chosen) if state]

    def span(self, is_chosen: bool) -> int:
        """The least last - first of a fit. A lone partner's energy is all but free, and takes a slice."""
        return 2 + len(self.others(is_chosen)) + (self.partner == PARTNER and not is_chosen)

    @property
    def least_half_time(self) -> int:
        """For the data to have two starts to choose from."""
        return EARLIEST_START + 1 + self.span(True)


def pion_spectrum(is_staggered: bool, is_at_rest: bool = True, heaviness: float = 0.0) -> Spectrum:
    """`heaviness` is the energy that the quarks' masses and the momentum alone would give, in units of g.

    Where that is large, the excited states still lie only about g higher, and so are relatively closer.
    """
    partner = CONSERVED_PARTNER if is_at_rest else PARTNER
    excited = EXCITED.closer(1 / max(1, heaviness))
    return Spectrum(partner if is_staggered else None, excited, has_skewed_noise=is_at_rest)


def meson_spectrum(is_staggered: bool, is_scalar: bool = False, heaviness: float = 0.0) -> Spectrum:
    """A scalar has strong states close above it. Without high precision, two such look like one that lies between."""
    spectrum = pion_spectrum(is_staggered, False, heaviness)
    if not is_scalar:
        return spectrum
    return spectrum._replace(excited=CLOSELY_EXCITED.closer(1 / max(1, heaviness)), largest_error=LARGEST_ERROR / 2)


def static_spectrum(time: int, boson_mass: float) -> Spectrum:
    """Two static charges can take up bosons of at least this mass, or none if it is 0, as without fermions.

    The states with several are stood for by one, if the lattice has the slices for it.
    """
    one, several = (State(1, floor=1, gap=factor * boson_mass, width=0.35) for factor in (1.3, 3.5))
    if not boson_mass:
        return Spectrum(excited=None, has_skewed_noise=True, static_time=time)
    return Spectrum(None, one, has_skewed_noise=True, static_time=time, further=several if time >= 12 else None)


class MassFit(NamedTuple):
    """M and A of C(t) = A [exp(-M t) + exp(-M (T - t))], or of W(t) = A exp(-M t)."""

    mass: Estimate
    amplitude: Estimate

    @classmethod
    def of(cls, mass: Estimate, amplitude: Estimate, dimension: int) -> "MassFit":
        """From an amplitude that follows the mass, and has the `dimension` of its correlator. It becomes a detail.

        A second state at 2 M that moves the mass by δ also adds the share δ/M to the slices themselves.
        """
        doubt = mass.details.get("window_error")
        if isinstance(doubt, float) and mass.mean and amplitude.mean and amplitude.obs is not None:
            obs = amplitude.obs + systematic_error(amplitude.mean * doubt / mass.mean, "amplitude", amplitude.obs)
            amplitude = from_obs(obs, amplitude.series).with_faults(amplitude.faults)
        details = {**mass.details, "amplitude_mean": amplitude.mean, "amplitude_error": amplitude.error}
        details["amplitude_dimension"] = dimension
        return cls(replace(mass, details=details), amplitude)


def effective_mass(correlator: Sequence[Estimate], t: int) -> Estimate:
    """The M of A cosh M(T/2 - t) + B (-1)^t through t - 1, t and t + 1. B cancels in C(t) + C(t + 1)."""
    distances = len(correlator) - 1 - t + np.array([0.5, -0.5])

    def mass(earlier: float, now: float, later: float) -> float:
        fall = np.log(earlier + now) - np.log(now + later)
        return brentq(lambda m: np.logaddexp(m * distances, -m * distances) @ [1, -1] - fall, *MASS_RANGE, xtol=1e-14)

    return derive(mass, *correlator[t - 1 : t + 2])


def lowest_state(
    correlator: Sequence[Estimate], spectrum: Spectrum, first: int | None = None, last: int | None = None
) -> MassFit:
    """A fit from t = `first` to `last`, by default the last slice. Without either, the data choose both."""
    end, earliest = len(correlator) - 1, int(bool(spectrum.static_time))
    if first is not None:
        (window := Window(first, end if last is None else last)).check(end, earliest, spectrum.span(False))
        cure = "start later, or give no slices and let the data choose"
        return _result(correlator, _fits(correlator, spectrum, window, False), spectrum, window, cure)

    last, span = _end_of_signal(correlator, spectrum), spectrum.span(True)
    cure = "use a longer lattice in time" if last == end else "raise steps, so that later slices have a signal"
    if last - span < earliest or not all(value.error for value in correlator[1 : last + 1]):
        window = Window(max(earliest, min(last // 2, last - spectrum.span(False))), last)
        faults = [Problem(Kind.NO_PLATEAU, "there are too few slices to allow for an excited state", cure)]
        fits = _fits(correlator, spectrum, window, False)
        return _result(correlator, fits, spectrum, window, cure, faults=faults * (last - span < earliest))

    starts = range(min(EARLIEST_START if spectrum.excited else 1, last - span), last - span + 1)
    fits = _fits(correlator, spectrum, Window(min(1, starts[0]), last), True)
    found = plateau(fits.trial, fits.covariance.matrix, starts, last, LEAD)
    (mass, gradient, _), faults = fits.trial(found.late), []
    doubt = np.hypot(found.unexplained_drift, EXCITED_MARGIN * mass * fits.best(found.late).excited_doubt)
    error = np.sqrt(doubt**2 + gradient @ fits.covariance.matrix @ gradient)
    if not (found.is_found and error <= mass * spectrum.largest_error):
        seen = f"between t = {found.early.first} and {last} the lowest state cannot be told from those above it"
        faults = [Problem(Kind.NO_PLATEAU, seen, cure)]
    return _result(correlator, fits, spectrum, found.late, cure, float(doubt), faults)


def _end_of_signal(correlator: Sequence[Estimate], spectrum: Spectrum) -> int:
    """Skewed noise must be left out. Other noise is kept well past the signal, since it tells what all slices share."""
    largest_noise, reach = (0.15, 1) if spectrum.has_skewed_noise else (0.3, 1.5)
    means, end = np.array([value.mean or 0 for value in correlator]), len(correlator) - 1
    if spectrum.partner == PARTNER:  # C(t - 1) + 2 C(t) + C(t + 1) has little of an alternating term
        means = np.convolve(np.append(means, means[-2]), [0.25, 0.5, 0.25], "same")
    noisy = (t for t in range(EARLIEST_START, end + 1) if (correlator[t].error or 0) > largest_noise * means[t])
    shortest = spectrum.least_half_time - 2 * (not spectrum.excited)
    return min(end, max(shortest, round(reach * (next(noisy, end + 1) - 1))))


def _fits(correlator: Sequence[Estimate], spectrum: Spectrum, reach: Window, is_chosen: bool) -> Fits:
    """Slices without errors count as equally precise, and their fit gets no error either."""
    used = correlator[reach.first : reach.last + 1]
    means = np.array([value.mean or 0 for value in used], dtype=float)
    if all(value.error for value in used):
        chains = zip(*(fluctuations(value.obs) for value in used if value.obs is not None), strict=True)
        covariance = covariance_of_means([np.array(chain).T for chain in chains])
    else:
        covariance = Covariance(np.diag(np.where(means, 1e-6 * means, 1) ** 2), 0)
    half_time = spectrum.static_time // 2 or len(correlator) - 1
    return Fits(means, covariance, reach.first, half_time, spectrum.others(is_chosen), bool(spectrum.static_time))


def _result(
    correlator: Sequence[Estimate],
    fits: Fits,
    spectrum: Spectrum,
    window: Window,
    cure: str,
    doubt: float = np.nan,
    faults: Sequence[Problem] = (),
) -> MassFit:
    """To first order in the data. `doubt` is the error that comes from the choice of the window."""
    slices, trial, best = correlator[window.first : window.last + 1], fits.trial(window), fits.best(window)
    centres = np.array([value.mean for value in slices], dtype=float)

    def parameter(value: float, gradient: np.ndarray) -> Estimate:
        return derive(lambda *means: value + gradient @ (means - centres), *slices)

    mass = judged_fit(parameter(trial.mass, trial.mass * best.gradients[0]), window, trial.p_value, cure)
    term = parameter(best.parameters[fits.states], best.gradients[fits.states])
    is_weak = (mass.error or 0) > LARGEST_ERROR * trial.mass or abs(term.mean or 0) < WEAKEST_SIGNAL * (term.error or 0)
    if is_weak:
        seen = f"from t = {window.first} on, the correlator is too noisy to fix a mass"
        mass = mass.with_faults([Problem(Kind.WEAK_SIGNAL, seen, "raise steps")])
    mass = with_window_error(mass, [doubt]).with_faults(faults)
    ways = np.array([window.first, 2 * (len(correlator) - 1) - window.first][: 1 if spectrum.static_time else 2])
    amplitude = derive(lambda energy, size: size / np.exp(-energy * ways).sum(), mass, term)
    return MassFit.of(mass, amplitude, dimension=0 if spectrum.static_time else 1)


def best_combination(matrices: Sequence[Sequence[Sequence[Estimate]]], t: int) -> np.ndarray | None:
    """The v that solves C(t + 2) v = λ C(t) v with the largest λ, or None unless C(t) is clearly positive.

    `matrices` holds C[t][sink][source]. v · C v is then the correlator of the operator with the least share of other
    states. Each C(t) is first replaced by C(t - 1) + 2 C(t) + C(t + 1), or else v would be spent on the alternating
    states, which the fit can tell apart anyway. What is left of those is positive at an even t, so an odd one is
    rounded down. It can still dominate the small difference of two like operators, and such a v is not taken.
    """
    t -= t % 2
    entries = np.array(matrices[t - 1 : t + 4], dtype=object)
    if not all(entry.error for entry in entries.flat):
        return None
    raw = np.frompyfunc(lambda entry: entry.obs, 1, 1)(entries)
    smooth = load_pyerrors().Corr([raw[n - 1] + 2 * raw[n] + raw[n + 1] for n in (1, 3)])
    means = np.vectorize(float)(smooth[0])
    noise = 4 * np.diag(np.vectorize(lambda entry: entry.error)(entries[1]))
    if (np.diag(means) <= WEAKEST_SIGNAL * noise).any() or np.linalg.eigvalsh(means)[0] <= 0:
        return None
    vector = smooth.GEVP(0, 1, sort=None)[0]
    return vector if vector @ means @ vector > LEAST_UNCANCELLED * (abs(vector) @ abs(means) @ abs(vector)) else None
