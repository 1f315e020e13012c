"""How much weight a stored chain has missed, if it was made without flux jumps.

Such a chain may never propose the lumps and kinks that carry the charge, and then its histories look healthy. So jumps
are tried from its stored fields. If these follow the action, detailed balance makes the mean change of |Q| zero. If
they lack charged fields, more flows into those than out of them.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from schwinger.determinants.estimator import Exact
from schwinger.lattice.action import Action
from schwinger.sampling.jumps import LUMP_SCALES, FluxJump
from schwinger.sampling.step import Target
from schwinger.sampling.warmup import effort

_JUMPS_PER_FIELD = len(LUMP_SCALES) - 1  # one of each kind but the uniform one
_REMOVAL = 0.3  # about how often a jump that is tried on a lump takes it away
_SIGNIFICANCE = 3  # errors


def missed_share(action: Action, fields: Sequence[np.ndarray], charges: np.ndarray, weights: np.ndarray) -> float:
    """Roughly the share of the target that the fields lack, or 0 if they show no lack. The jumps are seeded."""
    rng, target = np.random.default_rng(0), Target(action, Exact(action))
    jumps = FluxJump(target, min(dirac.gap for dirac, _ in action.sea), [1.0] * len(LUMP_SCALES))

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
    return min(1.0, max(0.0, drift / _REMOVAL))
