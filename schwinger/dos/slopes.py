"""Slope samples g, whose mean at a fixed O is d log ρ / dO."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Derivatives(NamedTuple):
    """An observable's derivatives along v = G ∇O, one entry per sample. G is constant, and H is the Hessian of O."""

    norm: np.ndarray
    """v·∇O"""
    laplacian: np.ndarray
    """Tr(G H)"""
    curvature: np.ndarray
    """v·H·v"""
    force: np.ndarray
    """v·∇S, with the whole action"""

    @property
    def slopes(self) -> np.ndarray:
        """g = div(v/N) - v·∇S/N = Tr(G H)/N - 2 v·H·v/N² - v·∇S/N, with N the norm."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.identity - 2 * self.curvature / self.norm) / self.norm

    @property
    def identity(self) -> np.ndarray:
        """Tr(G H) - v·∇S. It is a total derivative, so its mean is zero under exp(-S)."""
        return self.laplacian - self.force


def curvature_by_difference(norm_along: Callable[[float], np.ndarray], step: float = 1e-5) -> np.ndarray:
    """v·H·v without the Hessian. `norm_along(ε)` is N at the point moved by ε v, and dN/dε = 2 v·H·v."""
    return (norm_along(step) - norm_along(-step)) / (4 * step)
