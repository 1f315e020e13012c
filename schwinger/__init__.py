"""Monte Carlo for the two-dimensional lattice Schwinger model.

The public names load on first use, so that `schwinger --help` imports neither numba nor pyerrors.
"""

from importlib import import_module
from typing import Any

from schwinger.version import __version__

_HOMES = {
    "run": "ensembles.running",
    "load": "ensembles.ensemble",
    "compare": "ensembles.comparison",
    "log_det": "lattice.determinant",
    "wilson_loop": "observables.loops",
    "topological_charge": "lattice.gauge",
    "gauge_action": "lattice.gauge",
    "action_samples": "determinants.samples",
    "order_statistic": "determinants.selectors",
    "InputError": "errors",
    "SchwingerError": "errors",
}
_SUBPACKAGES = ("dos", "lattice", "su3")

__all__ = ["__version__", *_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"schwinger.{name}")
    if name in _HOMES:
        return getattr(import_module(f"schwinger.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'schwinger' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
