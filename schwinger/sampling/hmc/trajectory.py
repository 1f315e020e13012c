"""One trajectory of hybrid Monte Carlo, as an update."""

import math

import numpy as np

from schwinger.lattice.gauge import gauge_action, topological_charge, wrap
from schwinger.sampling.hmc.dynamics import Dynamics
from schwinger.sampling.hmc.fermions import Fermions, cheaper_fermions
from schwinger.sampling.step import Info, State, Target, metropolis

# A quarter period takes a harmonic mode to an independent point. The spread keeps any mode from resonating.
LENGTHS = (0.75 * math.pi / 2, 1.25 * math.pi / 2)
MOST_STEPS = 100


class Trajectory:
    """Exact for any action with a force. The target's estimator must be the exact one."""

    def __init__(self, target: Target, mass: float, step_size: float, fermions: Fermions | None = None) -> None:
        self._target, self._step_size = target, step_size
        self._fermions = fermions or cheaper_fermions(target.action)
        self.stiffness = self._fermions.stiffness(mass)
        self._dynamics = Dynamics(target.action, mass, self.stiffness)

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        length = min(rng.uniform(*LENGTHS), MOST_STEPS * self._step_size)
        steps = math.ceil(length / self._step_size)
        momenta = self._dynamics.draw_momenta(rng)
        before = self._gauge_energy(state.links, momenta) + self._fermions.refresh(state.links, rng)
        links, momenta = self._dynamics.integrate(state.links, momenta, self._fermions.gradient, length, steps)
        links = wrap(links)
        delta_h = self._gauge_energy(links, momenta) + self._fermions.action(links) - before
        candidate = state._replace(links=links, charge=topological_charge(links), offset=math.nan)
        state, info = metropolis(state, candidate, delta_h, self._target, rng)
        # The jumps that follow need the determinant, which pseudofermions do not give.
        return state._replace(estimate=self._target.estimator.estimate(links, rng)) if info.accepted else state, info

    def _gauge_energy(self, links: np.ndarray, momenta: np.ndarray) -> float:
        return self._dynamics.kinetic_energy(momenta) + gauge_action(links, self._target.action.beta)
