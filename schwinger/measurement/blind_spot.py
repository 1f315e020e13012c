"""What a stored chain has not seen of the charged sectors, from flux jumps that are tried on its fields.

The jumps are seeded, so a second measurement gives the same verdicts.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from scipy.special import softmax

from schwinger.determinants.estimator import Exact
from schwinger.lattice.action import Action
from schwinger.sampling.jumps import LUMP_REMOVAL, LUMP_SCALES, FluxJump
from schwinger.sampling.step import Target
from schwinger.sampling.warmup import effort

_JUMPS_PER_FIELD = len(LUMP_SCALES) - 1  # one of each kind but the uniform one
_SIGNIFICANCE = 3  # errors


def _jumps(action: Action) -> tuple[Target, FluxJump]:
    target = Target(action, Exact(action))
    return target, FluxJump(target, action.gap)


def charged_offers(action: Action, fields: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Fields one jump away from the given ones, and the shares of the accepted jumps that would lead to each.

    They are offered whatever their weight. So a field of tiny weight and huge condensate counts as it should.
    """
    rng, (_, jumps), offers, log_probabilities = np.random.default_rng(0), _jumps(action), [], []
    for index in np.sort(rng.integers(len(fields), size=effort(action, 40, 4))):
        before = action.fermion_action(links := fields[index])
        for kind in range(len(LUMP_SCALES)):
            offer, _, change = jumps.propose(links, kind, rng)
            offers.append(offer)
            log_probabilities.append(min(0.0, before - action.fermion_action(offer) - change))
    return offers, softmax(log_probabilities)


def missed_share(action: Action, fields: Sequence[np.ndarray], charges: np.ndarray, weights: np.ndarray) -> float:
    """Roughly the share of the target that the fields lack, or 0 if they show no lack.

    A chain without jumps may never propose the lumps and kinks that carry the charge, and yet look healthy. If its
    fields follow the action, detailed balance makes the mean change of |Q| in a jump zero. If they lack charged
    fields, more flows into those than out of them.
    """
    rng, (target, jumps) = np.random.default_rng(0), _jumps(action)

    def drift_from(links: np.ndarray) -> float:
        state = target.start(links, rng)
        offers = [jumps.jump(state, kind + 1, rng)[1] for kind in range(_JUMPS_PER_FIELD)]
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
