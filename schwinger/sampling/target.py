"""The distribution that every chain samples."""

from typing import NamedTuple

import numpy as np

from schwinger.lattice.determinant import log_det


class Target(NamedTuple):
    """The weight exp(-S_g) det(D)^f on a T x L lattice, with f = `staggered_fields`."""

    shape: tuple[int, int]
    beta: float
    mass: float
    staggered_fields: float

    @property
    def volume(self) -> int:
        return self.shape[0] * self.shape[1]

    def fermion_action(self, links: np.ndarray) -> float:
        """S_fermion = -f log det D, exactly."""
        return -self.staggered_fields * log_det(links, self.mass) if self.staggered_fields else 0.0

    def exact_estimate(self, links: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
        """The exact action in the place of an estimate: it has no spread."""
        return self.fermion_action(links), 0.0
