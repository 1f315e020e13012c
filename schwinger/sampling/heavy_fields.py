"""Extra moves that free a chain from the fields on which guided proposals get stuck.

Give each field the weight target / q, where q is the density of the proposals. If that is w times its usual value, the
chain waits about w steps on the field before it accepts a whole new one. Such a field is called heavy, and a very heavy
one, which q all but never proposes, is called blind. Most heavy fields have a lump or kink of flux, which a flux jump
removes in a few tries.
"""

from dataclasses import dataclass, field
from math import inf, isnan, log, sqrt

import numpy as np

from schwinger.determinants.estimator import ActionEstimate
from schwinger.sampling.direct.density import DirectDensity
from schwinger.sampling.direct.redraw import PartialRedraw, diffusion
from schwinger.sampling.direct.tuning import direct_density
from schwinger.sampling.jumps import FluxJump
from schwinger.sampling.step import Info, State, Target, Update
from schwinger.sampling.warmup import Tuning

# The least rate of extra moves on ordinary fields, for each determinant that the main update costs. It allows for blind
# fields that warm-up did not meet.
_LEAST_RATE = 0.02
_OFTEN_BLIND = 0.04
_SMALL_REFRESH = 0.4


@dataclass(frozen=True)
class _Rated(Target):
    """The target times the rate at which the extra moves are tried: 1 on heavy fields, and `light_rate` on the rest.

    Trying a move more often on some fields than on others would break detailed balance. Accepting the move with this
    weight, in place of the target itself, restores it.
    """

    density: DirectDensity = field(kw_only=True)
    log_limit: float = field(kw_only=True)
    light_rate: float = field(kw_only=True)

    def state(self, links: np.ndarray, charge: int, estimate: ActionEstimate, next_draw: int) -> State:
        return State(links, charge, estimate, self.density.locate(links, charge)[2], next_draw)

    def rate(self, state: State) -> float:
        is_heavy = self.bias(state.charge) - state.estimate.value - state.offset > self.log_limit
        return 1.0 if is_heavy else self.light_rate

    def bias_change(self, old: State, new: State) -> float:
        return super().bias_change(old, new) + log(self.rate(new) / self.rate(old))


class WhereHeavy:
    """The update `main`, followed by the extra `moves`: always on a heavy field, and seldom on any other.

    The chain must enter the blind fields as well as leave them. So on fields of ordinary weight, the moves are tried at
    about the rate `blind_share`. `main_cost` is the cost of `main`, in determinants.
    """

    def __init__(self, main: Update, main_cost: float, target: Target, tuning: Tuning) -> None:
        density, estimator = direct_density(target.action, tuning), target.estimator
        log_limit, light_rate = tuning.heavy_log_weight, min(1.0, _LEAST_RATE * main_cost + tuning.blind_share)
        # With these estimators the state does not tell a field's weight, so no field counts as heavy.
        if not (estimator.is_exact or estimator.needs_audit):
            log_limit, light_rate = inf, max(light_rate, 0.1)
        rated = _Rated(**vars(target), density=density, log_limit=log_limit, light_rate=light_rate)
        jump = FluxJump(rated, tuning.mass, tuning.jump_shares)
        self._main, self._rated = main, rated
        self.moves: list[Update] = [jump, PartialRedraw(rated, density, _SMALL_REFRESH)]
        # Where blind fields are common, they must also be able to change without losing their kinks.
        if tuning.blind_share > _OFTEN_BLIND:
            rounds = min(6, round(2 * sqrt(main_cost)))
            self.moves = [jump, diffusion(rated, tuning.mass, tuning.diffusion_size), jump] * rounds

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        state, info = self._main.step(state, rng)
        if isnan(state.offset):
            state = self._rated.state(state.links, state.charge, state.estimate, state.next_draw)
        rate = self._rated.rate(state)
        for move in self.moves:
            if rng.random() < rate:
                state, other = move.step(state, rng)
                info, rate = info.with_offers_of(other), self._rated.rate(state)
        return state, info
