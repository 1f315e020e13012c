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
    """n plain samples -z† log(D†D) z with real Z2 noise z, whose mean is -2 log |det D|.

    `mass` is an operator, or the mass of thin staggered fermions. The field is taken as given, in its own gauge.
    Each sample is within about 1e-9 V of its exact value. `rng` is a generator or a seed.
    """
    links = as_links(links)
    tolerance = TOLERANCE_PER_SITE * links[0].size
    return plain_samples(as_dirac(mass).squared(links), sample_count(n), np.random.default_rng(rng), tolerance)
