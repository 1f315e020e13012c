"""The exact fermion determinant."""

from numpy.typing import ArrayLike

from schwinger.lattice.dirac import as_dirac
from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import Dirac


def log_det(links: ArrayLike, mass: float | Dirac) -> float:
    """log |det D| of an operator, or of one staggered field of this mass."""
    return as_dirac(mass).factor(as_links(links)).log_det
