"""The exact fermion determinant."""

import math

import numpy as np
from numpy.typing import ArrayLike

from schwinger.lattice.dirac import as_mass
from schwinger.lattice.gauge import as_links
from schwinger.lattice.staggered.stencil import forward_couplings, split_hops
from schwinger.linalg.cholesky import Cholesky, cholesky_for
from schwinger.linalg.pivoted import PivotedLU

# Rounding moves the eigenvalues m² + λ² of M by about 1e-16, so above this one each keeps eight digits.
SMALLEST_SAFE_EIGENVALUE = 1e-8


def log_det(links: ArrayLike, mass: float) -> float:
    """log det D for one staggered field."""
    links, mass = as_links(links), as_mass(mass)
    cholesky = cholesky_for(links.shape[1:])
    with cholesky.lock:
        value = factorise_if_safe(cholesky, split_hops(links), mass)
    return PivotedLU(links, mass).log_det() if value is None else value


def factorise_if_safe(cholesky: Cholesky, hops: np.ndarray, mass: float) -> float | None:
    """Factorise M and return log det M, or None where squaring D into M would cost too many digits."""
    couplings = forward_couplings(hops)
    shortfall = SMALLEST_SAFE_EIGENVALUE - mass * mass
    # H†H - shortfall has a Cholesky factor only if it is positive: a proof where small pivots are only a hint.
    if shortfall > 0 and math.isnan(cholesky.factorise(1 - shortfall, couplings)):
        return None
    value = cholesky.factorise(1 + mass * mass, couplings)
    return value if math.isfinite(value) else None
