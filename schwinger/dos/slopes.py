"""Slope samples g, whose mean at a fixed O is d log ρ / dO."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Derivatives(NamedTuple):
    """An observable's derivatives along v = G ∇O, one entry per sample. G is constant, and H is the Hessian of O.

    Parameters
    ----------
    norm
        v·∇O
    laplacian
        Tr(G H)
    curvature
        v·H·v
    force
        v·∇S, with the whole action S

    Examples
    --------
    For O = x under S = x²/2, the slope of log ρ is -x:

    >>> x = np.array([1.0, 2.0])
    >>> schwinger.dos.Derivatives(np.ones(2), np.zeros(2), np.zeros(2), x).slopes.tolist()
    [-1.0, -2.0]
    """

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
    """The `curvature` of `Derivatives` without the Hessian H, from dN/dε = 2 v·H·v.

    Parameters
    ----------
    norm_along
        A function of ε that gives N = v·∇O at the samples moved by ε v.
    step
        The ε of the central difference.

    Returns
    -------
    array
        v·H·v for each sample.

    Examples
    --------
    For O = x², v is 2x and H is 2:

    >>> x = np.array([1.0, 2.0])
    >>> schwinger.dos.curvature_by_difference(lambda step: (2 * (x + step * 2 * x)) ** 2).round(6).tolist()
    [8.0, 32.0]
    """
    return (norm_along(step) - norm_along(-step)) / (4 * step)
