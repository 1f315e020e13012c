"""Do two ensembles have the same distribution of the topological charge Q?

The shares of a few sets of sectors are compared one by one. A chain that by chance made few visits to a rare set gives
both a low share and a small error. So each error is widened to what it would be at the share of both chains together,
and counts as known only as well as the number of visits allows.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from schwinger.measurement.guards import FEWEST_EVENTS
from schwinger.statistics.diagnostics import stays, weight_share
from schwinger.statistics.gamma import analyse_fluctuations
from schwinger.statistics.series import Series

_MOST_THRESHOLDS = 4


class Charges(NamedTuple):
    """Q at every step, with the steps' weights."""

    series: Series
    are_independent: bool = False
    """Whether the fields were drawn one by one. Then a sector that they lack cannot be put down to slowness."""


class ChargeTest(NamedTuple):
    p_value: float | None
    """From the sets that both ensembles have visited often enough. It is None if there are none."""
    suspect_p_value: float
    """The same from the other sets. A slow chain can make it small too, so it proves no difference."""


class _Share(NamedTuple):
    """Of one set of sectors, in one ensemble."""

    mean: float
    variance: float
    draws: float
    """The number of independent draws that would give the mean with this variance."""
    freedom: float
    """The degrees of freedom of the variance."""
    is_well_known: bool


def equal_charges_test(first: Charges, second: Charges) -> ChargeTest:
    largest = int(max(np.abs(side.series.pooled(side.series.values)).max() for side in (first, second)))
    proving: list[float] = []
    suspect: list[float] = []
    for is_in_set in _sets_of_sectors(largest):
        shares = [_share(side, is_in_set) for side in (first, second)]
        if (p_value := _equal_shares_p_value(*shares)) is not None:
            (proving if all(share.is_well_known for share in shares) else suspect).append(p_value)
    return ChargeTest(least_of(proving) if proving else None, least_of(suspect) if suspect else 1.0)


def least_of(p_values: list[float]) -> float:
    """The chance that the least of so many independent p-values is this small. For related tests it errs upward."""
    least = min(p_values)
    return -math.expm1(len(p_values) * math.log1p(-least)) if least < 1 else 1.0


def _sets_of_sectors(largest: int) -> list[Callable[[np.ndarray], np.ndarray]]:
    """They show a shift of P(Q), a wrong width, wrong tails, and a chain that moves only in steps of two."""
    thresholds = np.unique(np.linspace(1, largest, _MOST_THRESHOLDS + 1).astype(int))[:_MOST_THRESHOLDS]
    sets = [lambda charge: charge > 0, lambda charge: charge < 0, *map(_at_least, thresholds)]
    return [*sets, lambda charge: charge % 2 == 1] if largest > 2 else sets


def _at_least(threshold: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda charge: np.abs(charge) >= threshold


def _share(charges: Charges, is_in_set: Callable[[np.ndarray], np.ndarray]) -> _Share:
    series = replace(charges.series, values=[1.0 * is_in_set(chain) for chain in charges.series.values])
    values, weights = series.pooled(series.values), series.pooled(series.weights)
    independent_draws = len(weights) * weight_share(weights) * (weights.mean() / np.abs(weights).mean()) ** 2
    if not np.ptp(values):
        return _Share(float(values[0]), 0.0, independent_draws, len(values), charges.are_independent)
    analysis = analyse_fluctuations(series.fluctuations())
    # Stays inside the set and outside it count by their weight, and those that are fewer limit what is known.
    kinds, lengths = stays(values)
    stay_weights = np.add.reduceat(np.abs(weights), np.cumsum(lengths) - lengths)
    visits = min(_effective_count(stay_weights[kinds == kind]) for kind in (0, 1))
    if charges.are_independent:
        visits = min(_effective_count(weights[values == kind]) for kind in (0, 1))
    variance = analysis.error**2
    draws = _spread(series.mean, analysis.error) / variance if variance else independent_draws
    freedom = max(1.0, min(visits, len(values) / (2 * analysis.window + 1)))
    return _Share(series.mean, variance, draws, freedom, visits >= FEWEST_EVENTS)


def _effective_count(weights: np.ndarray) -> float:
    return len(weights) * weight_share(weights) if weights.any() else 0.0


def _spread(share: float, error: float) -> float:
    """The variance p (1 - p) of one draw. Signs can push a measured p out of [0, 1], so the error is its floor."""
    return max(share * (1 - share), error / 2)


def _equal_shares_p_value(*shares: _Share) -> float | None:
    """Welch's t test. It is None for a set that neither ensemble has both entered and left, if they agree on it."""
    common = sum(share.mean * share.draws for share in shares) / sum(share.draws for share in shares)
    variances = [max(share.variance, common * (1 - common) / share.draws) for share in shares]
    if not (total := sum(variances)):
        return None
    freedom = 1 / sum((each / total) ** 2 / share.freedom for each, share in zip(variances, shares, strict=True))
    return float(2 * stdtr(freedom, -abs(shares[0].mean - shares[1].mean) / math.sqrt(total)))
