"""Warm-up of the direct draws."""

from math import exp, log

import numpy as np
from scipy.special import expit

from schwinger.lattice.action import Action
from schwinger.sampling.direct.density import DirectDensity
from schwinger.sampling.direct.redraw import PartialRedraw, Redraw
from schwinger.sampling.guide.fitting import direct_guide
from schwinger.sampling.step import Target, Update
from schwinger.sampling.warmup import Stage, Tuning, WarmUp, effort, in_pieces

ACCEPTANCE = 0.4
_SMALLEST_REFRESH = 1e-3


def direct_density(action: Action, tuning: Tuning) -> DirectDensity:
    """The density of the draws, from the fitted guide.

    With `flatten_charge`, some sectors are offered more often than the chain visits them, which shortens its stays on
    any one of their fields. These are the sectors with Q ≠ 0 if their weights scatter more, and the outer ones, where
    a long stay would add most to the error of Q².
    """
    guide = direct_guide(action, tuning)
    if len(tuning.charge_bias) == 1:
        return DirectDensity(action, guide)
    guide = guide.favouring([0.0, tuning.excess_scatter * any(tuning.charge_bias)])
    shares = np.exp(DirectDensity(action, guide).log_guide_shares)
    squares = np.arange(len(shares)) ** 2
    return DirectDensity(action, guide.favouring(np.log(np.maximum(1, squares / (1 + shares @ squares))).tolist()))


def direct_update(target: Target, tuning: Tuning) -> Update:
    density = direct_density(target.action, tuning)
    if tuning.log_refresh >= 0:
        return Redraw(target, density)
    return PartialRedraw(target, density, exp(tuning.log_refresh), sector_share=0.5)


def draw_first_field(work: WarmUp, piece: int) -> bool:
    """Start the chain from a draw. A cold or hot start may be so unlike the draws that none would ever replace it."""
    density = direct_density(work.action, work.tuning)
    (links,), _, (offset,) = density.fields(density.draw_coordinates(1, work.rng))
    work.restart(links)
    return bool(np.isfinite(offset))


def direct_stages(action: Action) -> list[Stage]:
    pieces, steps = in_pieces(action, effort(action, 800, 24), fewest=12)
    tunings = min(pieces, 20)

    def tune_refresh(work: WarmUp, piece: int) -> bool:
        """Renew less than the whole field only where too few full redraws are accepted."""
        tuning, update = work.tuning, direct_update(work.target, work.tuning)
        acceptance = 0.0
        for _ in range(steps):
            work.state, info = update.step(work.state, work.rng)
            # In equilibrium, 2 / (1 + exp|Δ|) has the same mean as the probability of acceptance. Before equilibrium it
            # is the safer measure: a large step downhill is always accepted, which would make it look like a small one.
            acceptance += (info.probability > 0) * 2 * float(expit(-abs(info.delta))) / steps
        # log_refresh may exceed 0, so that one bad batch does not end full redraws.
        gain = 12 * tunings / pieces / (piece * tunings / pieces + 3)
        tuning.log_refresh = min(
            max(tuning.log_refresh + gain * (acceptance - ACCEPTANCE), log(_SMALLEST_REFRESH)), 0.5
        )
        return tuning.log_refresh == 0.5 and (piece + 1) * steps >= 200

    return [Stage("first draw", draw_first_field, 100, 1), Stage("refresh", tune_refresh, pieces, pieces * steps)]
