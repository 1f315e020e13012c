"""Looking beyond what a run has seen, with flux jumps that are tried on its stored fields.

A run that misses some kind of field looks healthy, so no test of its own values can find the gap. A jump offers
fields whatever their weight, above all those with a zero mode or a small eigenvalue. If the jumps would carry the
share f of the run's fields into some region, and one jump in 1/LUMP_REMOVAL would lead out again, then detailed balance
gives that region the weight f / LUMP_REMOVAL.

The jumps are seeded, so a second measurement gives the same verdicts. They enter no mean.
"""

from collections.abc import Callable, Sequence
from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from schwinger.determinants.estimator import Exact
from schwinger.errors import NumericalError
from schwinger.lattice.action import Action
from schwinger.sampling.jumps import LUMP_REMOVAL, LUMP_SCALES, FluxJump
from schwinger.sampling.step import Target
from schwinger.sampling.warmup import effort
from schwinger.statistics.series import Probed

USUAL_PROBES, FEWEST_PROBES = 300, 24
_LARGEST_EXPONENT = 300
_SIGNIFICANCE = 3  # errors


def _jumps(action: Action) -> tuple[Target, FluxJump]:
    target = Target(action, Exact(action))
    return target, FluxJump(target, action.gap if action.sea else 0.0)


def probe(
    function: Callable[[np.ndarray], ArrayLike],
    action: Action,
    fields: Sequence[np.ndarray],
    weights: np.ndarray,
    count: int,
    log_weight: Callable[[np.ndarray], float],
) -> Probed:
    """The function on about `count` offers. With their positive `weights`, the fields follow the action.

    `log_weight` gives the logarithm of `Probed.weights`.

    Half of the jumps start from fields that are drawn by weight. The rest start anywhere, since a flattened sector of
    tiny weight is the only way into the next one. Where the function fails on a singular operator, it counts as
    infinite.
    """
    rng, (_, jumps), kinds = np.random.default_rng(0), _jumps(action), range(len(LUMP_SCALES))
    weights = weights / weights.sum()
    chances = (weights + 1 / len(weights)) / 2
    starts = np.sort(rng.choice(len(fields), max(1, count // len(kinds)), p=chances))
    values: list[np.ndarray] = []
    shares, log_weights = [], []
    for start in starts:
        before = action.fermion_action(links := fields[start])
        for kind in kinds:
            offer, _, change = jumps.propose(links, kind, rng)
            try:
                acceptance = np.exp(min(0.0, before - action.fermion_action(offer) - change))
                log_weights.append(log_weight(offer))
            except NumericalError:  # the determinant vanishes to working precision
                acceptance = 0.0
                log_weights.append(-np.inf)
            try:
                values.append(np.array(function(offer)))
            except NumericalError:
                values.append(np.full(np.shape(function(links)), np.inf))
            shares.append(acceptance * weights[start] / chances[start])
    relative_weights = np.exp(np.minimum(log_weights, _LARGEST_EXPONENT))
    return Probed(np.array(values), np.array(shares) / (len(shares) * LUMP_REMOVAL), relative_weights)


def missed_share(action: Action, fields: Sequence[np.ndarray], charges: np.ndarray, weights: np.ndarray) -> float:
    """Roughly the share of the target that the fields lack, or 0 if they show no lack.

    A chain without jumps may never propose the lumps and kinks that carry the charge, and yet look healthy. If its
    fields follow the action, detailed balance makes the mean change of |Q| in a jump zero. If they lack charged
    fields, more flows into those than out of them.
    """
    rng, (target, jumps) = np.random.default_rng(0), _jumps(action)

    def drift_from(links: np.ndarray) -> float:
        state = target.start(links, rng)
        offers = [jumps.jump(state, kind, rng)[1] for kind in range(1, len(LUMP_SCALES))]  # all but uniform flux
        return float(np.mean([each.probability * (abs(each.offered_charge) - abs(state.charge)) for each in offers]))

    drift = variance = 0.0
    for group in (charges == 0, charges != 0):  # apart, since either may be rare
        if not (share := weights[group].sum() / weights.sum()):
            continue
        count = effort(action, 250, 4)
        chosen = rng.choice(np.flatnonzero(group), count, p=weights[group] / weights[group].sum())
        indices, repeats = np.unique(chosen, return_counts=True)
        drifts = np.array([drift_from(fields[index]) for index in indices])
        mean = repeats @ drifts / count
        drift += share * mean
        variance += (share / count) ** 2 * repeats**2 @ (drifts - mean) ** 2
    if charges.any():  # then the flow back is known too, up to the luck of how many visits were made
        visits = 1 + np.count_nonzero(np.diff(charges != 0)) / 2
        variance += (share * mean) ** 2 / visits
        drift -= _SIGNIFICANCE * sqrt(variance)
    return min(1.0, max(0.0, drift / LUMP_REMOVAL))
