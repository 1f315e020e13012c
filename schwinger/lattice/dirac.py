"""Dirac operators as sparse matrices. Row spins · (t L + x) + spin belongs to the site (t, x)."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from schwinger.errors import InputError
from schwinger.lattice.gauge import as_links
from schwinger.lattice.neighbours import rows_by_parity
from schwinger.lattice.operator import Dirac
from schwinger.lattice.staggered.operator import Staggered


@lru_cache(maxsize=16)
def _thin_staggered(mass: float) -> Staggered:
    return Staggered(mass)


def as_dirac(mass: float | Dirac) -> Dirac:
    """The operator itself. A number stands for thin staggered links of that mass."""
    # The test for an abstract class is the slow one, so it comes second.
    return mass if not isinstance(mass, float) and isinstance(mass, Dirac) else _thin_staggered(float(mass))


def dirac_matrix(links: ArrayLike, mass: float | Dirac) -> sparse.csc_array:
    return sparse.csc_array(as_dirac(mass).matrix(as_links(links)))


def even_block(links: ArrayLike, mass: float | Dirac) -> sparse.csc_array:
    """M = A (A - D_eo A⁻¹ D_oe) on the even sites, where A is the diagonal of D. Its determinant is that of D."""
    dirac = as_dirac(mass)
    if dirac.is_dense:
        raise InputError(f"{dirac.name} fermions couple all sites, so they have no even block")
    matrix = dirac_matrix(links, dirac)
    even, odd = rows_by_parity(np.shape(links)[1:], dirac.spins)
    # A is the same on all sites, and its entries differ only in phase.
    diagonal = matrix.diagonal()[even]
    phases = sparse.diags_array(np.exp(1j * np.angle(diagonal)))
    there_and_back = phases @ matrix[even][:, odd] @ phases.conj() @ matrix[odd][:, even]
    block = (sparse.diags_array(diagonal**2) - there_and_back).tocsc()
    block.sort_indices()
    return block
