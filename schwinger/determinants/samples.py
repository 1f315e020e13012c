"""The paper's eq. 1: plain samples X = -z† log(D†D) z of the fermion action."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from schwinger.determinants.quadrature import check_mass, log_forms
from schwinger.errors import InputError
from schwinger.lattice.gauge import as_links
from schwinger.lattice.staggered.hopping import EVEN, ODD, Hopping, sites_by_parity

TOLERANCE_PER_SITE = 1e-9
MOST_SAMPLES = 10**8


def z2_noise(count: int, sites: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of independent ±1."""
    return 2 * rng.integers(2, size=(count, sites), dtype=bool).astype(np.int8) - 1


def plain_samples(hopping: Hopping, mass: float, count: int, rng: np.random.Generator, tolerance: float) -> np.ndarray:
    """Samples from noise on all sites. D†D does not mix the parities, so each half of z has its own Lanczos run."""
    even, odd = sites_by_parity(hopping.shape)
    samples = []
    for size in hopping.batches(count):
        noise = z2_noise(size, 2 * hopping.sites, rng)
        samples.append(
            -log_forms(hopping, mass, noise.take(even, axis=1), EVEN, tolerance / 2)
            - log_forms(hopping, mass, noise.take(odd, axis=1), ODD, tolerance / 2)
        )
    return np.concatenate(samples)


def action_samples(links: ArrayLike, mass: float, n: int, rng: np.random.Generator | int | None) -> np.ndarray:
    """n plain samples -z† log(D†D) z with real Z2 noise z, whose mean is the action of two staggered fields.

    The field is taken as given, in its own gauge. Each sample is within about 1e-9 V of its exact value.
    `rng` is a generator or a seed.
    """
    links = as_links(links)
    check_mass(mass)
    if not isinstance(n, Integral) or not 1 <= n <= MOST_SAMPLES:
        raise InputError(f"n must be a whole number from 1 to {MOST_SAMPLES}, not {n!r}")
    tolerance = TOLERANCE_PER_SITE * links[0].size
    return plain_samples(Hopping(links), float(mass), int(n), np.random.default_rng(rng), tolerance)
