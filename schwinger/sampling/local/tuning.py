"""Warm-up of the local sweeps."""

from math import exp, pi, sqrt

import numpy as np

from schwinger.lattice.action import Action
from schwinger.lattice.gauge import starting_links
from schwinger.sampling.guide.fitting import sweep_guide
from schwinger.sampling.guide.tables import Guide
from schwinger.sampling.local.proposal import LocalProposal
from schwinger.sampling.step import Target
from schwinger.sampling.warmup import Stage, Tuning, WarmUp

_PIECES = 12
_LINK_ACCEPTANCE = 0.5
_LEAST_GUIDE_ACCEPTANCE = 0.2
_LARGEST_GUIDED_PATCH = 32


def local_update(target: Target, tuning: Tuning, sweeps: int) -> LocalProposal:
    return LocalProposal(target, sweep_guide(target.action, tuning), sweeps, tuning.link_step, tuning.patch_side)


def sweep_cost(action: Action) -> float:
    """The cost of one sweep, in units of one determinant."""
    return action.volume / 3600 / action.cost


def local_stages(action: Action, sweeps: int, hot: bool) -> list[Stage]:
    """Thermalise the field and tune the sweeps.

    These sweeps skip the global accept step. A cold start has so large a determinant that the step would reject every
    move away from it.
    """
    relaxation = max(action.shape) ** 2 / 8  # flux only diffuses, so the longest wave takes about this many sweeps
    thermalising = int(np.clip(relaxation, 100, 1 + 2**27 // action.volume))
    trying = max(2, min(100, 2**19 // action.volume))

    def sweep(work: WarmUp, guide: Guide | None, count: int) -> float:
        tuning = work.tuning
        proposal = LocalProposal(work.target, guide, count, tuning.link_step, tuning.patch_side)
        swept = proposal.sweep(work.state.links, work.rng)
        work.state = work.state._replace(links=swept.links)
        tuning.link_step = min(pi, tuning.link_step * exp(swept.link_acceptance - _LINK_ACCEPTANCE))
        tuning.sweep_renewal = min(1.0, sweeps * max(swept.guide_acceptance, 0.01) / relaxation)
        return swept.guide_acceptance

    def thermalise(work: WarmUp, piece: int) -> None:
        if piece == 0:
            work.state = work.state._replace(links=starting_links(action.shape, hot, work.rng))
            work.tuning.link_step = 2 / sqrt(max(action.beta, 0.5))
        sweep(work, None, thermalising)

    def tune_patch(work: WarmUp, piece: int) -> bool:
        """The guide's test passes less often the more links it judges at once, so shrink the patch until it does."""
        tuning, guide = work.tuning, sweep_guide(action, work.tuning)
        if guide is not None:
            tuning.patch_side = min(tuning.patch_side, _LARGEST_GUIDED_PATCH, max(action.shape))
            if sweep(work, guide, trying) < _LEAST_GUIDE_ACCEPTANCE and piece > 1:
                tuning.patch_side = max(4, 2 * (tuning.patch_side // 3))
        return guide is None

    return [
        Stage("pure gauge sweeps", thermalise, _PIECES, _PIECES * thermalising * sweep_cost(action)),
        Stage("patch", tune_patch, _PIECES, _PIECES * trying * sweep_cost(action)),
    ]
