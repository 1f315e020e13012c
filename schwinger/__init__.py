"""Monte Carlo for the two-dimensional lattice Schwinger model.

The public names load on first use, so that `schwinger --help` imports neither numba nor pyerrors.
"""

from schwinger.lazy import lazy_names
from schwinger.version import __version__

_HOMES = {
    "extrapolate": "results.extrapolation",
    "run": "results.running",
    "load": "results.loading",
    "compare": "results.comparison",
    "Action": "model.public_action",
    "Dirac": "lattice.operator",
    "Staggered": "lattice.staggered.operator",
    "Wilson": "lattice.wilson.operator",
    "Overlap": "lattice.overlap.operator",
    "log_det": "lattice.determinant",
    "propagator": "lattice.propagator",
    "wilson_loop": "observables.loops",
    "topological_charge": "lattice.gauge",
    "gauge_action": "lattice.gauge",
    "action_samples": "determinants.samples",
    "log_det_samples": "determinants.matrices",
    "tune_noise_reduction": "determinants.matrices",
    "bias_survey": "determinants.matrices",
    "order_statistic": "determinants.selectors",
    "penalty": "determinants.selectors",
    "InputError": "errors",
    "SchwingerError": "errors",
    **{package: package for package in ("dos", "lattice", "su3")},
}

__all__ = ["__version__", *_HOMES]
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
