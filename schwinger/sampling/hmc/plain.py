"""Textbook hybrid Monte Carlo: leapfrog, pseudofermions and momenta of unit mass. It serves as a baseline."""

from dataclasses import replace
from math import ceil, nan, sqrt
from typing import NamedTuple

import numpy as np

from schwinger.determinants.estimator import ActionEstimate
from schwinger.determinants.pseudofermions import Pseudofermions
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.flux import squared_momenta
from schwinger.lattice.gauge import gauge_action, gauge_force, topological_charge, wrap
from schwinger.lattice.wilson.gradient import WilsonWithGradient
from schwinger.lattice.wilson.operator import Wilson
from schwinger.sampling.direct.tuning import draw_first_field
from schwinger.sampling.hmc.dynamics import BETA_OFFSET
from schwinger.sampling.hmc.tuning import TRAJECTORY_COST, steered
from schwinger.sampling.step import Info, State, Target, metropolis
from schwinger.sampling.warmup import Stage, Tuning, WarmUp, effort

ACCEPTANCE = 0.8
_LENGTHS = (0.75, 1.25)  # the usual 1, with a spread that keeps any mode from resonating
_MOST_TUNED_STEPS = 1000


class Leapfrog(NamedTuple):
    """What the user has fixed. Warm-up tunes a step size of None."""

    step_size: float | None = None
    length: float | None = None

    def renewal(self, action: Action) -> float:
        """Roughly the share that a trajectory renews of the longest wave, whose frequency is |k̂| √beta."""
        frequency_squared = (action.beta + BETA_OFFSET) * squared_momenta(action.shape).min()
        return min(1.0, frequency_squared * (self.length or 1.0) ** 2 / 2)


class PlainTrajectory:
    """It takes no determinant, so the fields that it accepts carry no estimate of the action."""

    def __init__(self, target: Target, step_size: float, length: float | None) -> None:
        self._target, self._step_size, self._length, self._beta = target, step_size, length, target.action.beta
        sea = (
            Fermion(WilsonWithGradient(d.mass, d.twisted_mass, smearing=d.smearing) if isinstance(d, Wilson) else d, n)
            for d, n in target.action.sea
        )
        self.fermions = Pseudofermions(replace(target.action, fermions=tuple(sea)))

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        length = self._length or rng.uniform(*_LENGTHS)
        steps = max(1, ceil(length / self._step_size - 1e-9))  # rounding must not add a step to an exact multiple
        momenta = rng.standard_normal(state.links.shape)
        before = self._gauge_energy(state.links, momenta) + self.fermions.refresh(state.links, rng)
        links, momenta = self.integrate(state.links, momenta, length / steps, steps)
        links = wrap(links)
        delta_h = self._gauge_energy(links, momenta) + self.fermions.action(links) - before
        candidate = self._target.state(links, topological_charge(links), ActionEstimate(nan), state.next_draw)
        return metropolis(state, candidate, delta_h, self._target, rng)

    def integrate(
        self, links: np.ndarray, momenta: np.ndarray, size: float, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Half a drift, then whole kicks and drifts in turn, and half a drift: one force for each step."""
        for step in range(steps):
            links = links + (size if step else size / 2) * momenta
            momenta = momenta - size * (gauge_force(links, self._beta) + self.fermions.gradient(links))
        return links + size / 2 * momenta, momenta

    def _gauge_energy(self, links: np.ndarray, momenta: np.ndarray) -> float:
        return float(np.sum(momenta**2)) / 2 + gauge_action(links, self._beta)


def plain_stages(action: Action, fixed: Leapfrog) -> list[Stage]:
    """From a quenched field. The step adapts even if the user has fixed it, since such a field may reject that step."""
    trajectories, length = effort(action, 150, 40), fixed.length or 1.0

    def adapt(work: WarmUp, piece: int) -> None:
        tuning = work.tuning
        if piece == 0:  # the fastest wave has the frequency √(8 beta), and ΔH grows as √V times the step's square
            tuning.trajectory_step = min(length, 1 / sqrt(1 + action.beta + action.flavours) / action.volume**0.25)
        work.state, info = PlainTrajectory(work.target, tuning.trajectory_step, fixed.length).step(work.state, work.rng)
        step_size = steered(tuning.trajectory_step, info.probability - ACCEPTANCE, (piece + 1) / trajectories)
        tuning.trajectory_step = min(max(step_size, length / _MOST_TUNED_STEPS), length)

    def conclude(tuning: Tuning, rows: np.ndarray) -> None:
        tuning.trajectory_step = fixed.step_size or tuning.trajectory_step

    return [
        Stage("first draw", draw_first_field, 100, 1),
        Stage("step size", adapt, trajectories, trajectories * TRAJECTORY_COST, conclude),
    ]
