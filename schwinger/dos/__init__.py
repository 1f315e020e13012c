"""Densities of states from slope samples, for any system."""

from schwinger.dos.checks import ZeroMeans, action_check
from schwinger.dos.density import Density, UnusableSlopes, reconstruct
from schwinger.dos.improved import Improved, derive, improve
from schwinger.dos.slopes import Derivatives, curvature_by_difference

__all__ = [
    "Density",
    "Derivatives",
    "Improved",
    "UnusableSlopes",
    "ZeroMeans",
    "action_check",
    "curvature_by_difference",
    "derive",
    "improve",
    "reconstruct",
]
