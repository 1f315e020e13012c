"""The exact fermion determinant."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import splu

from schwinger.lattice.dirac import even_block


def log_det(links: ArrayLike, mass: float) -> float:
    """log det D for one staggered field."""
    return float(np.log(np.abs(splu(even_block(links, mass)).U.diagonal())).sum())
