"""More moves for the fields that hold a chain of guided proposals.

A field whose weight target / q is w times the usual one waits about w steps for a whole new field to be accepted.
Most such fields have a lump of flux, which a jump removes in a few tries, or can walk down in small moves.
"""

from dataclasses import dataclass, field
from math import isnan, log

import numpy as np

from schwinger.sampling.direct.density import DirectDensity
from schwinger.sampling.direct.redraw import PartialRedraw
from schwinger.sampling.direct.tuning import direct_density
from schwinger.sampling.jumps import FluxJump
from schwinger.sampling.step import Info, State, Target, Update
from schwinger.sampling.warmup import Tuning

_SMALL_REFRESH = 0.4


@dataclass(frozen=True)
class _Rated(Target):
    """The target times the rate r at which moves are tried: 1 for heavy fields, and `light_rate` for the rest.

    A move that keeps this weight in balance, and is tried at the rate r, keeps the target itself in balance.
    """

    density: DirectDensity = field(kw_only=True)
    log_limit: float = field(kw_only=True)
    light_rate: float = field(kw_only=True)

    def rate(self, state: State) -> float:
        offset = self.density.locate(state.links, state.charge)[2] if isnan(state.offset) else state.offset
        return 1.0 if self.bias(state.charge) - state.estimate.value - offset > self.log_limit else self.light_rate

    def bias_change(self, old: State, new: State) -> float:
        return super().bias_change(old, new) + log(self.rate(new) / self.rate(old))


class WhereHeavy:
    """`main`, and then a jump and a small move: always on a heavy field, and at `light_rate` on any other."""

    def __init__(self, main: Update, target: Target, tuning: Tuning, light_rate: float) -> None:
        density = direct_density(target.action, tuning)
        rated = _Rated(**vars(target), density=density, log_limit=tuning.heavy_log_weight, light_rate=light_rate)
        self._main, self._rated = main, rated
        jump, small = FluxJump(rated, tuning.mass, tuning.jump_shares), PartialRedraw(rated, density, _SMALL_REFRESH)
        self._moves: list[Update] = [jump, small]

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        state, info = self._main.step(state, rng)
        rate = self._rated.rate(state)
        for move in self._moves:
            if rng.random() < rate:
                state, other = move.step(state, rng)
                info, rate = info.with_offers_of(other), self._rated.rate(state)
        return state, info
