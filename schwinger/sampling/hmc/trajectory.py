"""One trajectory of hybrid Monte Carlo, as an update."""

import math

import numpy as np

from schwinger.lattice.gauge import gauge_action, topological_charge, wrap
from schwinger.sampling.hmc import nested
from schwinger.sampling.hmc.dynamics import LENGTHS, Dynamics
from schwinger.sampling.hmc.fermions import ExactFermions, Fermions, cheaper_fermions
from schwinger.sampling.step import Info, State, Target, global_step, metropolis

MOST_STEPS = 100


class Trajectory:
    """Exact for any action with a force. The target's estimator must be the exact one."""

    def __init__(self, target: Target, mass: float, step_size: float, fermions: Fermions | None = None) -> None:
        self._target, self._step_size = target, step_size
        self._fermions = fermions or cheaper_fermions(target.action)
        self._has_exact_action = isinstance(self._fermions, ExactFermions)
        self.stiffness = self._fermions.stiffness(mass)
        self._dynamics = (
            nested.NestedDynamics(target.action, mass)
            if self._has_exact_action and nested.suits(target.action)
            else Dynamics(target.action, mass, self.stiffness)
        )
        self.largest_step_size = self._dynamics.largest_step_size

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        length = min(rng.uniform(*LENGTHS), MOST_STEPS * self._step_size)
        momenta = self._dynamics.draw_momenta(rng)
        if self._has_exact_action:  # the state holds S_fermion already, and the accept step takes that of the new field
            links, change = self._travel(state.links, momenta, length)
            return global_step(state, links, topological_charge(links), change, self._target, rng)
        before = self._fermions.refresh(state.links, rng)
        links, change = self._travel(state.links, momenta, length)
        delta_h = change + self._fermions.action(links) - before
        candidate = state._replace(links=links, charge=topological_charge(links), offset=math.nan)
        state, info = metropolis(state, candidate, delta_h, self._target, rng)
        # The jumps that follow need the determinant, which pseudofermions do not give.
        return state._replace(estimate=self._target.estimator.estimate(links, rng)) if info.accepted else state, info

    def _travel(self, start: np.ndarray, momenta: np.ndarray, length: float) -> tuple[np.ndarray, float]:
        """The links at the end, and the change of the kinetic energy plus that of the gauge action."""
        steps = self._dynamics.steps(length, self._step_size)
        links, arriving = self._dynamics.integrate(start, momenta, self._fermions.gradient, length, steps)
        links = wrap(links)
        return links, self._gauge_energy(links, arriving) - self._gauge_energy(start, momenta)

    def _gauge_energy(self, links: np.ndarray, momenta: np.ndarray) -> float:
        return self._dynamics.kinetic_energy(momenta) + gauge_action(links, self._target.action.beta)
