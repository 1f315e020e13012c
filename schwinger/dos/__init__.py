"""Densities of states from slope samples, for any system."""

from schwinger.dos.checks import ActionCheck, action_check
from schwinger.dos.density import Density, UnusableSlopes, reconstruct
from schwinger.dos.improved import Improved, derive, improve
from schwinger.dos.slopes import Derivatives, curvature_by_difference

__all__ = [
    "ActionCheck",
    "Density",
    "Derivatives",
    "Improved",
    "UnusableSlopes",
    "action_check",
    "curvature_by_difference",
    "derive",
    "improve",
    "reconstruct",
]
