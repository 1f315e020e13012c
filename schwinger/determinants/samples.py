"""Plain samples X = -z† log(D†D) z of the fermion action: eq. 1 of the order-statistics paper."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice.dirac import as_dirac
from schwinger.lattice.gauge import as_links
from schwinger.lattice.operator import Dirac
from schwinger.linalg.krylov import SquaredOperator
from schwinger.linalg.lanczos import log_forms

TOLERANCE_PER_SITE = 1e-9
MOST_SAMPLES = 10**8


def sample_count(n: object, least: int = 1) -> int:
    """A user's number of samples, checked."""
    if not isinstance(n, Integral) or not least <= int(n) <= MOST_SAMPLES:
        raise InputError(f"n must be a whole number from {least} to {MOST_SAMPLES}, not {n!r}")
    return int(n)


def z2_noise(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of independent ±1."""
    return 2 * rng.integers(2, size=(count, size), dtype=bool).astype(np.int8) - 1


def plain_samples(squared: SquaredOperator, count: int, rng: np.random.Generator, tolerance: float) -> np.ndarray:
    """Samples from noise on all components of a fermion field. Each block of D†D has its own Lanczos run."""
    blocks, samples = squared.blocks, []
    for size in squared.batches(count):
        noise = z2_noise(size, blocks.size, rng)
        parts = [noise.take(block, axis=1) for block in blocks]
        samples.append(sum(log_forms(squared, part, tolerance / len(blocks), side) for side, part in enumerate(parts)))
    return -np.concatenate(samples) - squared.log_det_of_scale


def action_samples(links: ArrayLike, mass: float | Dirac, n: int, rng: np.random.Generator | int | None) -> np.ndarray:
    """Noisy samples of the fermion action -log det(D†D) on one field, without noise reduction.

    Parameters
    ----------
    links
        The angles `links[mu, t, x]`. The field is taken in its own gauge, on which the samples' variance depends.
    mass
        An operator such as `Wilson(0.1)`. A number stands for unsmeared staggered fermions of that mass.
    n
        The number of samples.
    rng
        A numpy generator or a seed.

    Returns
    -------
    array
        n values of -z† log(D†D) z with real Z2 noise z, whose mean is -2 log |det D|. Each is within about 1e-9 V
        of its exact value.

    Examples
    --------
    >>> samples = schwinger.action_samples(np.zeros((2, 8, 8)), 0.1, 40, rng=1)
    >>> samples.shape
    (40,)
    """
    links = as_links(links)
    tolerance = TOLERANCE_PER_SITE * links[0].size
    return plain_samples(as_dirac(mass).squared(links), sample_count(n), np.random.default_rng(rng), tolerance)
