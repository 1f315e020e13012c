"""Dirac operators as sparse matrices. Site (t, x) has the index t L + x."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import Dirac
from schwinger.lattice.staggered.operator import Staggered
from schwinger.linalg.dissection import even_sites


def as_dirac(mass: float | Dirac) -> Dirac:
    """The operator itself. A number stands for thin staggered links of that mass."""
    return mass if isinstance(mass, Dirac) else Staggered(float(mass))


def hopping_terms(links: np.ndarray) -> np.ndarray:
    """The forward hops ½ eta_mu(n) U_mu(n), with the sign of the boundary in time."""
    hops = 0.5 * np.exp(1j * links)
    hops[0, -1] *= -1
    hops[1, 1::2] *= -1
    return hops


def dirac_matrix(links: ArrayLike, mass: float | Dirac) -> sparse.csc_array:
    return sparse.csc_array(as_dirac(mass).matrix(as_links(links)))


def even_block(links: ArrayLike, mass: float | Dirac) -> sparse.csc_array:
    """M = D_ee² - D_eo D_oe on the even sites, whose determinant is that of D."""
    matrix, even = dirac_matrix(links, mass), even_sites(np.shape(links)[1:])
    block = (matrix[even][:, even].power(2) - matrix[even][:, even ^ 1] @ matrix[even ^ 1][:, even]).tocsc()
    block.sort_indices()
    return block
