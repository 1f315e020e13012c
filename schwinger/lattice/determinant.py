"""The exact fermion determinant."""

from numpy.typing import ArrayLike

from schwinger.lattice.dirac import as_dirac
from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import Dirac


def log_det(links: ArrayLike, mass: float | Dirac) -> float:
    """The logarithm of the exact fermion determinant on one field.

    Parameters
    ----------
    links
        The angles `links[mu, t, x]`, of the shape (2, T, L).
    mass
        An operator such as `Wilson(0.1)`. A number stands for unsmeared staggered fermions of that mass.

    Returns
    -------
    float
        log |det D|. The sign is `operator.factor(links).sign`.

    Examples
    --------
    >>> round(schwinger.log_det(np.zeros((2, 2, 2)), 1.0), 4)  # four eigenvalues 1 ± i
    1.3863
    """
    return as_dirac(mass).factor(as_links(links)).log_det
