"""Choosing the time slices of a mass fit, and counting that choice in the error."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from schwinger.errors import InputError
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.gamma import systematic_error
from schwinger.statistics.problems import Kind, Problem

POOR_FIT = 0.01
LARGEST_DRIFT = 2.0  # between the masses from two starts, in errors of their difference


class Window(NamedTuple):
    """The slices from `first` to `last`, both included."""

    first: int
    last: int

    def check(self, half_time: int, earliest: int, shortest: int) -> None:
        if self.first < earliest or self.last > half_time or self.last - self.first < shortest:
            raise InputError(
                f"cannot fit from t = {self.first} to {self.last}: a fit needs {shortest + 1} slices or more, between "
                f"t = {earliest} and T/2 = {half_time}"
            )


class Trial(NamedTuple):
    """A fit to the means. `mass` is NaN if there is none, and `gradient` is its derivative by the fitted data."""

    mass: float
    gradient: np.ndarray
    p_value: float | None


class Plateau(NamedTuple):
    """The mass changes by `drift` from the `early` window to the `late` one, from which it is quoted."""

    early: Window
    late: Window
    drift: float
    drift_error: float
    is_found: bool
    """False if no start was good enough, and the latest was taken."""

    @property
    def unexplained_drift(self) -> float:
        """Less its own noise, which the late window's statistical error holds already."""
        return np.sqrt(np.maximum(0, self.drift**2 - self.drift_error**2))


def plateau(fit: Callable[[Window], Trial], covariance: np.ndarray, starts: range, last: int, lead: float) -> Plateau:
    """The earliest start for which a fit from `lead` times that start shows no excited state, or else the latest.

    Where an excited state first drops out of sight it still shifts the mass by an error or two. It has taken that
    long to fall from the size of the signal to that of the noise, so a fixed share longer makes it small.
    """
    for first in starts:
        early, late = Window(max(min(1, first), int(lead * first)), last), Window(first, last)
        one, other = fit(early), fit(late)
        change = one.gradient - other.gradient
        drift, error = other.mass - one.mass, np.sqrt(change @ covariance @ change)
        fits = all(each.p_value is None or each.p_value >= POOR_FIT for each in (one, other))
        found = Plateau(early, late, drift, error, fits and not abs(drift) > LARGEST_DRIFT * error)
        if found.is_found:
            break
    return found


def with_window_error(result: Estimate, shifts: list[float]) -> Estimate:
    """Add in quadrature the largest of the `shifts`, by which other choices would have moved the mass."""
    shift = max((abs(each) for each in shifts if np.isfinite(each)), default=None)
    if result.obs is None or result.error is None or shift is None:
        return result
    obs = result.obs + systematic_error(shift, "window", result.obs)
    details = {**result.details, "window_error": shift}
    return replace(result, error=float(np.hypot(result.error, shift)), obs=obs, details=details)


def judged_fit(result: Estimate, window: Window, p_value: float | None, cure: str) -> Estimate:
    """With the window and the p-value as details. `cure` is the advice for a poor fit."""
    result = replace(result, details={"fit_range": list(window), "p_value": p_value})
    if result.error is None:
        return result
    if p_value is None:
        seen = f"too few measurements to judge a fit from t = {window.first}"
        return result.with_faults([Problem(Kind.TOO_SHORT, seen, "raise steps")])
    if p_value < POOR_FIT:
        seen = f"one state does not describe t = {window.first} to {window.last} (p = {p_value:.1g})"
        return result.with_faults([Problem(Kind.POOR_FIT, seen, cure, statistic=p_value, limit=POOR_FIT)])
    return result
