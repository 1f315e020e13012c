"""The low end of the Dirac spectrum."""

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice.dirac import as_dirac
from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import Dirac


def lowest_eigenvalues(links: ArrayLike, count: int, operator: float | Dirac = 0.0) -> np.ndarray:
    """The `count` smallest |λ|, rising.

    Staggered and overlap fermions give those of the massless operator, once for each pair λ, λ* and each overlap zero
    mode. Any other operator gives the singular values of D with its mass: for Wilson fermions, the |λ| of γ5 D.
    """
    links, dirac = as_links(links), as_dirac(operator)
    size = dirac.eigenvalue_count(links[0].size)
    if not 1 <= count <= size:
        raise InputError(f"this lattice has {size} Dirac eigenvalues to measure, not {count}")
    return dirac.lowest_eigenvalues(links, count)


def index(links: ArrayLike, operator: Dirac) -> int:
    """The overlap operator's zero modes of negative chirality, less those of positive chirality."""
    return as_dirac(operator).index(as_links(links))
