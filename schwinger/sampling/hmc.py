"""Hybrid Monte Carlo, with jumps between topological sectors after each trajectory."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from schwinger.errors import NumericalError
from schwinger.lattice.gauge import gauge_action, unit_flux, wrap
from schwinger.sampling.hmc_dynamics import Dynamics
from schwinger.sampling.hmc_fermions import Fermions, cheaper_fermions
from schwinger.sampling.target import Target

# A quarter period takes a harmonic mode to an independent point. The spread keeps any mode from resonating.
TRAJECTORY_LENGTHS = (0.75 * math.pi / 2, 1.25 * math.pi / 2)
MOST_STEPS = 100
TARGET_ACCEPTANCE = 0.88


class HybridMonteCarlo:
    """An exact update for exp(-S_g) det(D)^f. `tuning` is its whole state."""

    def __init__(
        self,
        shape: tuple[int, int],
        beta: float,
        mass: float,
        staggered_fields: float,
        fermions: Callable[[Target], Fermions] = cheaper_fermions,
    ) -> None:
        self.target = Target((shape[0], shape[1]), beta, mass, staggered_fields)
        self.fermions = fermions(self.target)
        self.dynamics = Dynamics(self.target)
        self.tuning = {"step_size": 0.3}
        self._unit_flux = unit_flux(self.target.shape)

    def step(self, links: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, float]]:
        """One trajectory and two flux jumps. Returns `links` itself if all three were rejected."""
        candidate, delta_h = self._trajectory(links, rng)
        accepted = _accepts(delta_h, rng)
        # The wide jump lets Q cross its whole range, which is about √V / 4 on a hot field, in a few steps.
        wide = int((1 + math.sqrt(self.target.volume) / 4) ** rng.random())
        links, jumped = self._jump(candidate if accepted else links, (1, wide), rng)
        return links, {"accepted": float(accepted), "delta_h": delta_h, "jumps": 2.0, "jump_accepted": float(jumped)}

    def adapt(self, info: Mapping[str, float], progress: float) -> None:
        """Steer the step size to the target acceptance, ever more gently as `progress` goes from 0 to 1."""
        probability = math.exp(-max(info["delta_h"], 0.0))
        gain = 0.05 + 0.75 * (1 - progress) ** 2
        step_size = self.tuning["step_size"] * math.exp(gain * (probability - TARGET_ACCEPTANCE))
        self.tuning = {"step_size": min(step_size, TRAJECTORY_LENGTHS[0])}

    def _trajectory(self, links: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        length = min(rng.uniform(*TRAJECTORY_LENGTHS), MOST_STEPS * self.tuning["step_size"])
        steps = math.ceil(length / self.tuning["step_size"])
        momenta = self.dynamics.draw_momenta(rng)
        before = self._gauge_energy(links, momenta) + self.fermions.refresh(links, rng)
        links, momenta = self.dynamics.integrate(links, momenta, self.fermions.gradient, length, steps)
        links = wrap(links)
        return links, self._gauge_energy(links, momenta) + self.fermions.action(links) - before

    def _gauge_energy(self, links: np.ndarray, momenta: np.ndarray) -> float:
        return self.dynamics.kinetic_energy(momenta) + gauge_action(links, self.target.beta)

    def _jump(self, links: np.ndarray, sizes: tuple[int, ...], rng: np.random.Generator) -> tuple[np.ndarray, bool]:
        """Offer uniform flux of each size with a random sign and origin, judged on S_g - f log det D."""
        action, jumped = self._exact_action(links), False
        for size in sizes:
            flux = np.roll(self._unit_flux, rng.integers(self.target.shape), axis=(1, 2))
            candidate = wrap(links + (size if rng.random() < 0.5 else -size) * flux)
            candidate_action = self._exact_action(candidate)
            if _accepts(candidate_action - action, rng):
                links, action, jumped = candidate, candidate_action, True
        return links, jumped

    def _exact_action(self, links: np.ndarray) -> float:
        return gauge_action(links, self.target.beta) + self.target.fermion_action(links)


def _accepts(change: float, rng: np.random.Generator) -> bool:
    """True with the probability min(1, exp(-change))."""
    if not math.isfinite(change):
        raise NumericalError("the action of a hybrid Monte Carlo candidate is not finite")
    return change < rng.exponential()
