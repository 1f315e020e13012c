"""More moves for the fields that hold a chain of guided proposals.

A field whose weight target / q is w times the usual one waits about w steps for a whole new field to be accepted.
Most such fields have a lump or kink of flux, which a jump removes in a few tries.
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

_LEAST_RATE = 0.02  # per determinant that the main update costs: for the blind fields that warm-up has not met
_OFTEN_BLIND = 0.04
_SMALL_REFRESH = 0.4


@dataclass(frozen=True)
class _Rated(Target):
    """The target times the rate at which moves are tried: 1 on heavy fields, and `light_rate` on the rest.

    A move that is in detailed balance with this weight, and is tried at that rate, is so with the target itself.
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
    """`main`, which costs about `main_cost` determinants, and then `moves`: always on a heavy field, seldom elsewhere.

    The light fields need them only as often as they must feed the blind ones.
    """

    def __init__(self, main: Update, main_cost: float, target: Target, tuning: Tuning) -> None:
        density, estimator = direct_density(target.action, tuning), target.estimator
        log_limit, light_rate = tuning.heavy_log_weight, min(1.0, _LEAST_RATE * main_cost + tuning.blind_share)
        if not (estimator.is_exact or estimator.needs_audit):  # their state does not tell the field's weight
            log_limit, light_rate = inf, max(light_rate, 0.1)
        rated = _Rated(**vars(target), density=density, log_limit=log_limit, light_rate=light_rate)
        jump = FluxJump(rated, tuning.mass, tuning.jump_shares)
        self._main, self._rated = main, rated
        self.moves: list[Update] = [jump, PartialRedraw(rated, density, _SMALL_REFRESH)]
        if tuning.blind_share > _OFTEN_BLIND:  # then the fields must also move while they keep their kinks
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
