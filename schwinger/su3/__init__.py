"""SU(3) in four dimensions: the Wilson line correlator in Coulomb gauge, with the density-of-states gain.

The names load on first use, so that a worker which only samples imports no statistics.
"""

from schwinger.lazy import lazy_names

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
__getattr__ = lazy_names(__name__, _HOMES)
