"""Choosing the time slices of a mass fit, and counting that choice in the error."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from schwinger.errors import InputError
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.gamma import load_pyerrors
from schwinger.statistics.problems import Problem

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


def plateau(fit: Callable[[Window], Trial], covariance: np.ndarray, starts: range, last: int) -> tuple[Window, Window]:
    """The earliest window that shows no excited state, and the later one from which to quote the mass.

    Where an excited state first drops out of sight it still shifts the mass by an error or two. It has taken that
    long to fall from the size of the signal to that of the noise, so half as long again makes it small.
    If every window shows one, the latest pair is returned.
    """
    early = late = Window(starts[0], last)
    for first in starts[1:]:
        early, late = Window(max(starts[0], 2 * first // 3), last), Window(first, last)
        one, other = fit(early), fit(late)
        change = one.gradient - other.gradient
        drifts = abs(one.mass - other.mass) > LARGEST_DRIFT * np.sqrt(change @ covariance @ change)
        if not drifts and min(one.p_value or 1, other.p_value or 1) >= POOR_FIT:
            break
    return early, late


def with_window_error(result: Estimate, shifts: list[float], name: str) -> Estimate:
    """Add in quadrature the largest of the `shifts`, by which other choices would have moved the mass."""
    shift = max((abs(each) for each in shifts if np.isfinite(each)), default=None)
    if result.obs is None or result.error is None or shift is None:
        return result
    obs = result.obs + shift * load_pyerrors().cov_Obs(0.0, 1.0, f"{name}_window_{result.obs.mc_names[0]}")
    details = {**result.details, "window_error": shift}
    return replace(result, error=float(np.hypot(result.error, shift)), obs=obs, details=details)


def judged_fit(result: Estimate, window: Window, p_value: float | None, cure: str) -> Estimate:
    """With the window and the p-value as details. `cure` is the advice for a poor fit."""
    result = replace(result, details={"fit_range": list(window), "p_value": p_value})
    if result.error is None:
        return result
    if p_value is None:
        seen = f"too few measurements to judge a fit from t = {window.first}"
        return result.with_faults([Problem("too short", seen, "raise steps")])
    if p_value < POOR_FIT:
        seen = f"one state does not describe t = {window.first} to {window.last} (p = {p_value:.1g})"
        return result.with_faults([Problem("poor fit", seen, cure)])
    return result
