"""Warm-up for `flatten_charge`, which makes a chain visit rare topological sectors often.

The chain samples its usual weight times exp(c(|Q|)), and results undo that with the weights exp(-c). To choose the bias
c, warm-up must first estimate the partition function Z of each sector.
"""

import numpy as np

from schwinger.lattice.action import Action
from schwinger.sampling.direct.density import DirectDensity
from schwinger.sampling.direct.redraw import diffusion
from schwinger.sampling.direct.tuning import direct_update
from schwinger.sampling.guide.fitting import direct_guide
from schwinger.sampling.jumps import FluxJump
from schwinger.sampling.step import Mixture, Update
from schwinger.sampling.warmup import Stage, Tuning, WarmUp, effort, in_pieces

_REFINEMENTS = 3
_BALANCED_FLOW = 0.02  # about how often a jump leads down from a sector that weighs as much as the one below


def weighing_stage(action: Action, sectors: int) -> Stage:
    """Estimate each sector's Z from direct draws.

    The density q of the draws is normalised within each sector. So the mean of exp(-S) / q over the draws in a sector
    is that sector's Z.
    """
    pieces, size = in_pieces(action, effort(action, 200, 10) * (sectors + 1))

    def density(tuning: Tuning) -> DirectDensity:
        return DirectDensity(action, direct_guide(action, tuning), 1.0 * (np.arange(action.volume // 2) <= sectors))

    def advance(work: WarmUp, piece: int) -> None:
        charges, log_weights = density(work.tuning).draw_weights(size, work.rng)
        work.rows += list(np.column_stack([np.abs(charges), log_weights]))

    def conclude(tuning: Tuning, rows: np.ndarray) -> None:
        charges, log_weights = rows.T
        measured = np.array([np.logaddexp.reduce(log_weights[charges == charge]) for charge in range(sectors + 1)])
        measured -= np.log(np.maximum(1, np.bincount(charges.astype(int), minlength=sectors + 1)))
        guessed = density(tuning).log_guide_shares[: sectors + 1]
        known = np.flatnonzero(np.isfinite(measured))
        gains = np.interp(np.arange(sectors + 1), known, (measured - guessed)[known])
        _flatten(tuning, gains - gains[0], guessed)

    return Stage("sector weights", advance, pieces, pieces * size, conclude)


def refining_stages(action: Action, sectors: int) -> list[Stage]:
    """Correct the estimates of Z by counting how often a short chain visits each sector.

    Direct draws miss the fields that the guide all but never proposes. This chain also makes flux jumps, which reach
    them.
    """
    pieces, size = in_pieces(action, effort(action, 300, 30) * (sectors + 1))

    def advance(work: WarmUp, piece: int) -> None:
        tuning, target = work.tuning, work.target
        jump = FluxJump(target, tuning.mass, tuning.jump_shares)
        others: list[Update] = [jump, diffusion(target, tuning.mass, tuning.diffusion_size)]
        update = Mixture(direct_update(target, tuning), others, 0.5)
        for _ in range(max(1, size // 2)):
            work.state, _ = update.step(work.state, work.rng)
            sector, way_down = abs(work.state.charge), 0.0
            if target.bias(sector):
                trial = jump.step(work.state, work.rng)[1]
                way_down = trial.probability * (abs(trial.offered_charge) < sector)
            work.rows.append(np.array([sector, way_down]))

    def conclude(tuning: Tuning, rows: np.ndarray) -> None:
        log_shares = DirectDensity(action, direct_guide(action, tuning)).log_guide_shares[: sectors + 1]
        seen = np.bincount(rows[:, 0].astype(int), minlength=sectors + 1)[: sectors + 1]
        expected, doubt = len(rows) * np.exp(log_shares), 10 + len(rows) / (20 * sectors)
        gains = tuning.sector_gains + np.log((seen + doubt) / (expected + doubt))
        gains += _excess_of_bias(rows[len(rows) // 2 :], sectors)
        _flatten(tuning, gains - gains[0], log_shares - tuning.sector_gains - tuning.charge_bias)

    return [Stage(f"sector visits {n}", advance, pieces, pieces * size, conclude) for n in range(_REFINEMENTS)]


def _excess_of_bias(rows: np.ndarray, sectors: int) -> np.ndarray:
    """By how much each sector's log Z must rise, if the bias holds the chain away from the lowest sectors.

    Where the charge sits in kinks, the draws can put Z too low by a factor like e³⁰. A count of visits cannot tell such
    a factor. The mean probability of a jump down from the lowest sector that was visited can.
    """
    lowest = rows[:, 0].min()
    if not (flow := rows[rows[:, 0] == lowest, 1].mean()):
        return np.zeros(sectors + 1)
    return max(0.0, np.log(_BALANCED_FLOW / flow)) * (np.arange(sectors + 1) >= min(lowest, sectors))


def _flatten(tuning: Tuning, gains: np.ndarray, guessed: np.ndarray) -> None:
    """Choose the bias so that the sectors with Q ≠ 0 are together at least as likely as Q = 0.

    Each sector's log Z is `guessed` + `gains`, and no sector is made rarer than it is. |Q| = 1 gets half of the steps
    with Q ≠ 0, since it carries most of Q² and of the condensate.
    """
    log_weights, shares = guessed + gains, np.ones(len(gains))
    shares[1] = max(1, len(gains) - 2)
    shares[0] = shares[1:].sum()
    bias = np.maximum(0, np.log(shares / shares[0]) + log_weights[0] - log_weights)
    tuning.sector_gains, tuning.charge_bias = gains.tolist(), bias.tolist()
