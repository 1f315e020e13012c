"""The parameters that warm-up tunes, and the stages in which it does so.

Each stage works in short pieces, so that a run can be stopped and resumed between any two of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from schwinger.determinants.estimator import EstimatorTuning, Exact
from schwinger.lattice.action import Action
from schwinger.sampling.step import State, Target

_COST_OF_A_PIECE = 2000  # in the units of `Action.cost`


class Tuning(BaseModel):
    """All that warm-up learns. It is frozen before the first measured step, and stored with the chain."""

    mass: float = 0.0  # the fermions' effective mass
    direct_guide: list[float] = []  # coefficients in the guide's basis; none without a guide
    sweep_guide: list[float] = []
    excess_scatter: float = 0.0  # how much more the log weights of draws scatter for Q ≠ 0 than for Q = 0
    charge_bias: list[float] = [0.0]  # c(|Q|) of `flatten_charge`
    sector_gains: list[float] = [0.0]  # the log of each sector's measured weight over the guide's

    log_refresh: float = 0.0  # direct draws renew the share min(1, exp(log_refresh)) of the noise
    link_step: float = 1.0  # the largest change of one link in the local sweeps
    patch_side: int = 2048
    sweep_renewal: float = 1.0  # roughly the share of the field that the sweeps of one step renew
    trajectory_step: float = 0.5

    diffusion_size: float = 1.0
    jump_shares: list[float] = [1.0]
    heavy_log_weight: float = 0.0  # a field is heavy if its log(target / q) is above this; see heavy_fields.py
    blind_share: float = 0.0  # the share of the target's fields that the guide all but never proposes
    draw_renewal: float | None = None  # the share of the field that a direct step renews, rejections included
    estimator: EstimatorTuning = None


@dataclass
class WarmUp:
    """What the stages work on. No stage reads a clock or the length of the run, so a seed fixes every bit."""

    action: Action
    rng: np.random.Generator
    state: State
    tuning: Tuning = field(default_factory=Tuning)
    rows: list[np.ndarray] = field(default_factory=list)
    """What the present stage has measured so far."""

    @property
    def target(self) -> Target:
        """Tuning uses the exact determinant, whatever the chain will use."""
        return Target(self.action, Exact(self.action), self.tuning.charge_bias)

    def restart(self, links: np.ndarray) -> None:
        self.state = self.target.start(links, self.rng)


class Stage(NamedTuple):
    """One task of warm-up. `advance(warm_up, piece)` is called for each of the `pieces`, or until it returns True."""

    name: str
    advance: Callable[[WarmUp, int], bool | None]
    pieces: int
    determinants: float
    """About how many determinants the whole stage costs. This serves only to show progress."""
    conclude: Callable[[Tuning, np.ndarray], None] | None = None
    """Turns the rows that all the pieces have measured into tuning."""


def effort(action: Action, usual: int, least: int) -> int:
    """How often to repeat a costly measurement during warm-up.

    It is `usual` where a determinant is cheap, as on lattices up to 32 x 32. Where it costs more, the number falls, but
    not below `least`.
    """
    return max(least, round(usual * min(1.0, 6 / action.cost) ** 0.7))


def in_pieces(action: Action, count: int, fewest: int = 1) -> tuple[int, int]:
    """Split the work of about `count` determinants. Returns the number of pieces, and the determinants in each."""
    pieces = min(count, max(fewest, ceil(count * max(action.cost, action.volume / 256) / _COST_OF_A_PIECE)))
    size = max(1, round(count / pieces))
    return ceil(count / size), size
