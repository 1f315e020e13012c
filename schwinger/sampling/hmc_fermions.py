"""The two forms in which det(D)^f enters a trajectory."""

import math
from typing import Protocol

import numpy as np

from schwinger.lattice.determinant import SMALLEST_SAFE_EIGENVALUE
from schwinger.lattice.propagator import log_det_gradient
from schwinger.lattice.staggered.stencil import gradient_from_inverse, split_hops
from schwinger.linalg.conjugate_gradient import EvenBlock
from schwinger.linalg.dissection import FORWARD_STEPS, neighbours
from schwinger.sampling.target import Target

# The force may be rough, because any function of the links gives a reversible, area-preserving update.
FORCE_TOLERANCE = 1e-5
LIGHTEST_FORCE_MASS = 2 * math.sqrt(SMALLEST_SAFE_EIGENVALUE)
ACTION_TOLERANCE = 1e-10
CROSSOVER = 13


class Fermions(Protocol):
    def refresh(self, links: np.ndarray, rng: np.random.Generator) -> float:
        """Begin a trajectory, and return the action at its start."""

    def action(self, links: np.ndarray) -> float: ...

    def gradient(self, links: np.ndarray) -> np.ndarray: ...


def cheaper_fermions(target: Target) -> Fermions:
    """Pseudofermions where they are the faster way to an independent field, as measured in docs/hmc.md.

    Per site, their solves cost in proportion to f / m and the exact force to the lattice's shorter side.
    """
    fields = target.staggered_fields
    if fields > 0 and fields == round(fields) and target.mass * min(target.shape) > CROSSOVER * fields:
        return Pseudofermions(target)
    return ExactFermions(target)


class ExactFermions:
    """S = -f log det D itself. Its cost does not depend on the mass, and its force has no noise."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def refresh(self, links: np.ndarray, rng: np.random.Generator) -> float:
        return self.action(links)

    def action(self, links: np.ndarray) -> float:
        return self.target.fermion_action(links)

    def gradient(self, links: np.ndarray) -> np.ndarray:
        if not self.target.staggered_fields:
            return np.zeros(links.shape)
        return -self.target.staggered_fields * log_det_gradient(links, max(self.target.mass, LIGHTEST_FORCE_MASS))


class Pseudofermions:
    """S = Σ φ† M⁻¹ φ, with one complex field φ on the even sites for each staggered field."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.fields: list[np.ndarray] = []
        self._ahead = neighbours(target.shape, FORWARD_STEPS)

    def refresh(self, links: np.ndarray, rng: np.random.Generator) -> float:
        time, space = self.target.shape
        block = EvenBlock(split_hops(links), self.target.mass)
        noise = rng.normal(scale=np.sqrt(0.5), size=(round(self.target.staggered_fields), 2, time, space))
        self.fields = [block.root_times(even, odd) for even, odd in noise.view(complex)]
        return self.action(links)

    def action(self, links: np.ndarray) -> float:
        block = EvenBlock(split_hops(links), self.target.mass)
        return float(sum(np.vdot(field, block.solve(field, ACTION_TOLERANCE)).real for field in self.fields))

    def gradient(self, links: np.ndarray) -> np.ndarray:
        """dS = -X† dM X with X = M⁻¹ φ: the exact force's formula, with X X† in the place of M⁻¹."""
        hops = split_hops(links)
        block = EvenBlock(hops, self.target.mass)
        outer = np.zeros(self._ahead.shape, dtype=complex)
        for field in self.fields:
            solution = block.solve(field, FORCE_TOLERANCE).ravel()
            outer += solution[:, None] * solution.conj()[self._ahead]
        return -gradient_from_inverse(hops, np.stack([outer.real.ravel(), outer.imag.ravel()]))
