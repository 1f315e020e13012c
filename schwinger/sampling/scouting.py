"""The stage of warm-up that looks for the guide's blind spot: fields that matter, but that it hardly ever proposes.

A guided chain cannot reveal such fields, because it does not meet them. So a short chain samples the target without the
guide, by flux jumps and diffusion steps. Each of its fields gets the weight w = target / q, where q is the density of
the direct draws. A field whose w lies far above those of q's own draws is one that q misses.
"""

from math import exp

import numpy as np

from schwinger.lattice.action import Action
from schwinger.sampling.direct.redraw import diffusion, usual_diffusion_size
from schwinger.sampling.direct.tuning import ACCEPTANCE, direct_density
from schwinger.sampling.jumps import LUMP_SCALES, FluxJump
from schwinger.sampling.warmup import Stage, Tuning, WarmUp, effort, in_pieces

_DIFFUSION_ACCEPTANCE = 0.45
_LARGEST_DIFFUSION = 2.0
_ENOUGH_DRAWS = 30
# By how much log w of a blind field exceeds the limit for a heavy one. A heavy field waits over 3 steps for a redraw to
# be accepted, and a blind one over 40.
_HEAVY_TO_BLIND = 2.5


def scouting_stages(action: Action) -> list[Stage]:
    pieces, rounds = in_pieces(action, effort(action, 1500, 15), fewest=15)
    draw_pieces, draws = in_pieces(action, effort(action, 400, 12))

    def scout(work: WarmUp, piece: int) -> None:
        """Advance the unguided chain, and tune the size of its diffusion steps.

        Each jump gives one row: its kind, its probability of acceptance, and log w of the field after it.
        """
        tuning, target = work.tuning, work.target
        if piece == 0:
            tuning.diffusion_size = usual_diffusion_size(action, tuning.mass)
        walk, density = diffusion(target, tuning.mass, tuning.diffusion_size), direct_density(action, tuning)
        jumps, acceptance = FluxJump(target, tuning.mass), 0.0
        for _ in range(rounds):
            state, walked = walk.step(work.state, work.rng)
            kind = len(work.rows) % len(LUMP_SCALES)
            work.state, jumped = jumps.jump(state, kind, work.rng)
            links, charge, estimate, *_ = work.state
            log_weight = target.bias(charge) - estimate.value - density.locate(links, charge)[2]
            work.rows.append(np.array([kind, jumped.probability, log_weight]))
            acceptance += walked.probability / rounds
        gain = 3 * min(1.0, 15 / pieces) * (1 - 0.8 * piece / pieces)
        size = tuning.diffusion_size * exp(gain * (acceptance - _DIFFUSION_ACCEPTANCE))
        tuning.diffusion_size = min(size, _LARGEST_DIFFUSION)

    def draw(work: WarmUp) -> None:
        """Record log w of q's own draws, for comparison. Their rows are marked by the kind -1."""
        charges, log_weights = direct_density(action, work.tuning).draw_weights(draws, work.rng)
        work.rows += [np.array([-1, 0, each]) for each in log_weights + list(map(work.target.bias, charges))]

    def advance(work: WarmUp, piece: int) -> None:
        return scout(work, piece) if piece < pieces else draw(work)

    return [Stage("blind spot", advance, pieces + draw_pieces, 2 * pieces * rounds + draw_pieces * draws, _conclude)]


def _conclude(tuning: Tuning, rows: np.ndarray) -> None:
    """From the rows, choose how often each kind of jump is tried, and from which weight on a field counts as heavy."""
    kinds, probabilities, log_weights = rows.T
    scouted, drawn = log_weights[kinds >= 0], log_weights[kinds < 0]
    # Half of the jumps are shared among the kinds in proportion to their acceptance. The other half are shared equally,
    # so that a kind that is seldom accepted is still tried.
    accepted = np.bincount(kinds[kinds >= 0].astype(int), probabilities[kinds >= 0], len(LUMP_SCALES)) + 1e-300
    tuning.jump_shares = (accepted / accepted.sum() + 1 / len(LUMP_SCALES)).tolist()

    # If log w is normal with the width σ under q, then under the target it is normal with a mean higher by σ².
    median, upper = np.quantile(drawn, [0.5, 0.84], method="higher")
    sigma = upper - median
    if len(drawn) < _ENOUGH_DRAWS:  # on a large lattice σ is large, and too low a guess would make every field blind
        sigma = max(sigma, 2 * drawn[np.isfinite(drawn)].std())
    tuning.heavy_log_weight = float(median + sigma**2 + 2.5 * sigma + 0.5)
    tuning.blind_share = float(np.mean(scouted > tuning.heavy_log_weight + _HEAVY_TO_BLIND))
    acceptance = float(np.mean(np.exp(np.minimum(0, drawn - scouted[:, None]))))
    partial = ACCEPTANCE * exp(tuning.log_refresh) * (1 - tuning.blind_share)
    tuning.draw_renewal = acceptance if tuning.log_refresh >= 0 else partial
