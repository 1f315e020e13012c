"""The two forms in which the determinants enter a trajectory."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from schwinger.determinants.pseudofermions import SMALLEST_FIELD, Pseudofermions, field_counts
from schwinger.lattice.action import Action, Fermion

CROSSOVER = 13


class Fermions(Protocol):
    def refresh(self, links: np.ndarray, rng: np.random.Generator) -> float:
        """Begin a trajectory, and return the action at its start."""

    def action(self, links: np.ndarray) -> float: ...

    def gradient(self, links: np.ndarray) -> np.ndarray: ...

    def stiffness(self, mass: float) -> float:
        """The curvature that this form of the action adds to every mode of the links, at the effective `mass`."""


def cheaper_fermions(action: Action) -> Fermions:
    """Pseudofermions where they are the faster way to an independent field, by analysis/benchmarks/hmc_actions.py.

    Per site, their solves cost in proportion to their number over the mass, and the exact force to the lattice's
    shorter side. Wilson fermions have only the exact force, which was cheaper on 32² and 64² up to m = 0.6.
    """
    if action.sea and all(dirac.has_squared and dirac.squared(SMALLEST_FIELD).has_gradient for dirac, _ in action.sea):
        counts = field_counts(action)
        if all(count == round(count) for count in counts) and action.gap * min(action.shape) > CROSSOVER * sum(counts):
            return Pseudofermions(action)
    return ExactFermions(action)


class ExactFermions:
    """S_fermion itself. Its cost does not depend on the mass, and its force has no noise."""

    def __init__(self, action: Action) -> None:
        # Any force gives an exact update, so a mass that would need a slower factorisation is raised for the force.
        sea = (Fermion(dirac.with_mass(max(dirac.mass, dirac.lightest_force_mass)), n) for dirac, n in action.sea)
        self.action, self.gradient = action.fermion_action, replace(action, fermions=tuple(sea)).fermion_force

    def refresh(self, links: np.ndarray, rng: np.random.Generator) -> float:
        return self.action(links)

    def stiffness(self, mass: float) -> float:
        return 0.0
