"""SU(3) in four dimensions: the Wilson line correlator in Coulomb gauge, with the density-of-states gain.

The names load on first use, so that a worker which only samples imports no statistics.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "correlator": "correlators",
    "open_fields": "sources",
    "read_links": "files",
    "plaquette": "field",
    "link_trace": "field",
    "wilson_force": "field",
    "GELL_MANN": "field",
    "fix_coulomb_gauge": "coulomb",
    "wilson_flow": "flow",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
