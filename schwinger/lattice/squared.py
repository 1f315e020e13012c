"""D†D on one field, in the form that Lanczos and conjugate gradients take."""

import math
from collections.abc import Sequence

import numpy as np

from schwinger.linalg.krylov import SquaredOperator


class DiracSquared(SquaredOperator):
    """D†D = scale² M, where M = mass² + K² has a block on one or on both sides of K."""

    shape: tuple[int, int]
    blocks: np.ndarray
    """For each block of D†D, which components of a fermion field it acts on. All have the same determinant."""
    scale = 1.0
    has_gradient = False

    @property
    def log_det_of_scale(self) -> float:
        """What the scale adds to log det D†D."""
        return 2 * math.log(self.scale) * self.blocks.size

    def gradient(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """d Σ v† M v / d links, for fixed vectors v and the links as the operator was given them, after smearing."""
        raise NotImplementedError

    def ceiling(self) -> float:
        """An upper bound on K²."""
        return 4.0
