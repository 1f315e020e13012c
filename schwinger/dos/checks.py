"""Tests that the samples, the slopes and the action belong together."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from schwinger.dos.samples import PerChain, laid_out
from schwinger.statistics.blocks import Chains

ACTION_THRESHOLD = 1e-4
SLOPE_THRESHOLD = 1e-6


class ZeroMeans(NamedTuple):
    """A joint test that several series have the mean zero."""

    p_value: float
    margins: np.ndarray
    """For each series, the mean at which the test fails half the time."""

    @property
    def passed(self) -> bool:
        return self.p_value >= ACTION_THRESHOLD

    def detectable(self, shifts: np.ndarray) -> float:
        """The change of a parameter that fails the test half the time, if a unit change moves the means by `shifts`."""
        moved = np.abs(shifts) > 0
        return float(np.min(self.margins[moved] / np.abs(shifts[moved]), initial=np.inf))


def zero_means(columns: np.ndarray, chains: Chains) -> ZeroMeans:
    """Student's test on the blocks of each column, joined by Bonferroni's bound, which holds for any correlation.

    Rare large forces skew a column, and a sample that lacks them has both a shifted mean and a small error. So a
    column must also fail after Hall's transformation (J. R. Stat. Soc. B 54, 221), which removes that to first order.
    """
    p_values, margins = np.ones(columns.shape[1]), np.full(columns.shape[1], np.inf)
    for index, column in enumerate(columns.T):
        shifts = chains.replicas(column, chains.tau_int(column))
        error = np.linalg.norm(shifts)
        if not error > 0:
            continue
        t = chains.average(column) / error
        skew = -np.sum((shifts / error) ** 3)
        unskewed = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
        p_values[index] = 2 * stdtr(len(shifts) - 1, -min(abs(t), abs(unskewed)))
        margins[index] = -error * stdtrit(len(shifts) - 1, ACTION_THRESHOLD / (2 * len(p_values)))
    return ZeroMeans(min(1.0, float(p_values.min()) * len(p_values)), margins)


def action_check(identities: PerChain, weights: PerChain | None = None) -> ZeroMeans:
    """Whether the samples were drawn with the stated action.

    `identities` holds Tr(G H) - v·∇S for several vector fields v: per chain an array (samples, vector fields).
    """
    return zero_means(*laid_out(identities, "identities", weights, dimensions=2))


def slope_identities(values: np.ndarray, slopes: np.ndarray, count: int = 4) -> np.ndarray:
    """φ' + φ g for waves φ that vanish outside the bulk of the samples. Their mean is zero however ρ ends."""
    low, high = np.quantile(values, [0.005, 0.995])
    rates = np.pi * np.arange(1, count + 1) / (high - low)
    phases = np.outer(values - low, rates)
    inside = (low < values) & (values < high)
    return inside[:, None] * (rates * np.cos(phases) + slopes[:, None] * np.sin(phases))
