"""Tests that the samples, the slopes and the action belong together."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtr, stdtrit

from schwinger.dos.samples import PerChain, laid_out
from schwinger.statistics.blocks import JoinedChains

ACTION_THRESHOLD = 1e-4
SLOPE_THRESHOLD = 1e-6


@dataclass(frozen=True)
class ActionCheck:
    """A joint test that several identities have the mean zero. `action_check` returns it.

    Attributes
    ----------
    p_value
        The chance of means this far from zero if the action is right.
    detectable
        By parameter, the change of the action that the test would notice, where that was worked out.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=2000)
    >>> schwinger.dos.action_check(np.column_stack([-x, 1 - x**2])).passed
    True
    """

    p_value: float
    margins: np.ndarray = field(repr=False)
    """For each identity, how far its true mean must be from zero for the test to fail in half of all runs."""
    detectable: Mapping[str, float] = field(default_factory=dict)
    """The `reach` for each parameter of the action, where the caller knows them. Infinite if no change would fail."""

    @property
    def passed(self) -> bool:
        """Whether the samples are consistent with the action."""
        return self.p_value >= ACTION_THRESHOLD

    def reach(self, shifts: np.ndarray) -> float:
        """How wrong a parameter of the action must be for the test to fail in half of all runs.

        `shifts` says how far a unit change of the parameter moves the means of the first identities.
        """
        moved = np.abs(shifts) > 0
        return float(np.min(self.margins[: len(shifts)][moved] / np.abs(shifts[moved]), initial=np.inf))

    def as_json(self) -> dict[str, object]:
        """A dict of the test, as `dos --json` prints it."""
        return {"p_value": self.p_value, "passed": self.passed, "detectable": self.detectable}


def zero_means(columns: np.ndarray, chains: JoinedChains) -> ActionCheck:
    """Test whether every column has the mean zero.

    Each column gets Student's t test on its blocks. The smallest p-value is multiplied by the number of columns
    (Bonferroni's bound), which is valid however the columns are correlated.

    Rare large forces skew a column, and a sample that lacks them has both a shifted mean and a small error. So a column
    must also fail after Hall's transformation (J. R. Stat. Soc. B 54, 221), which removes that to first order.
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
    return ActionCheck(min(1.0, float(p_values.min()) * len(p_values)), margins)


def action_check(identities: PerChain, weights: PerChain | None = None) -> ActionCheck:
    """Test whether samples were drawn with the stated action S.

    Parameters
    ----------
    identities
        div v - v·∇S for several vector fields v, as an array (samples, vector fields), or one such for each chain. For
        v = G ∇O that is `Derivatives.identity`.
    weights
        The samples' weights, if they have any.

    Returns
    -------
    ActionCheck
        With `passed` and `p_value`.

    Examples
    --------
    These samples are too wide for S = x²/2, which v = x finds:

    >>> x = np.random.default_rng(1).normal(scale=1.3, size=2000)
    >>> schwinger.dos.action_check(np.column_stack([-x, 1 - x**2])).passed
    False
    """
    return zero_means(*laid_out(identities, "identities", weights, dimensions=2))


def slope_identities(values: np.ndarray, slopes: np.ndarray, count: int = 4) -> np.ndarray:
    """Series whose means are zero if the slopes g belong to the values: φ' + φ g, for a few sine waves φ.

    Integration by parts gives <φ' + φ g> = 0. Each φ vanishes outside the bulk of the samples, so there is no boundary
    term, whatever ρ does at its ends.
    """
    low, high = np.quantile(values, [0.005, 0.995])
    rates = np.pi * np.arange(1, count + 1) / (high - low)
    phases = np.outer(values - low, rates)
    inside = (low < values) & (values < high)
    return inside[:, None] * (rates * np.cos(phases) + slopes[:, None] * np.sin(phases))
