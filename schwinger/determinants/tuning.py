"""The choice of modes and polynomial: the cheapest that is quiet enough, or else the quietest that is affordable.

Cost is counted in passes over the links and never read from a clock, so the same fields and random numbers give the
same choice.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from schwinger.determinants.modes import eigenvalue_counts, low_modes
from schwinger.determinants.polynomial import colours, log_coefficients, moments
from schwinger.determinants.quadrature import log_forms
from schwinger.determinants.reduction import Reduction, projected_noise
from schwinger.determinants.samples import plain_samples
from schwinger.lattice.gauge import unit_flux
from schwinger.lattice.staggered.hopping import EVEN, Hopping
from schwinger.linalg.krylov import WIDTH

MODES = (0, 8, 16, 32, 64, 128)
DEGREES = (1, 2, 3, 5, 7, 9, 11, 15, 19, 23, 31, 47, 63)
MOST_MODE_ENTRIES = 2**21  # 32 MB
# With fewer even sites one field's spectrum says nothing of the next one's. The modes then span the space, and σ = 0.
FEWEST_NOISY_SITES = 8
TRIAL_VECTORS = 24
BUDGET = 8.0  # in plain estimates of at least 40 samples
LEAST_BUDGET = 2000  # passes, for where Lanczos ends after a few steps


class Candidate(NamedTuple):
    reduction: Reduction
    sigma: float  # of one sample of -Tr log D†D, on the noisiest trial field
    cost: float


def untuned(sites: int) -> Reduction:
    """A choice that needs no trial fields."""
    return Reduction(modes=sites if sites < FEWEST_NOISY_SITES else min(8, sites // 2), cut=0.2, degree=7, floor=0.1)


def tune_reduction(
    fields: Sequence[np.ndarray], mass: float, samples: int, target: float, tolerance: float, rng: np.random.Generator
) -> Reduction:
    """The best reduction for estimates of `samples` samples whose σ should stay below `target`."""
    sites = fields[-1][0].size // 2
    if sites < FEWEST_NOISY_SITES:
        return untuned(sites)
    trials = _trial_fields(fields, rng)
    plain_samples(trials[0], mass, WIDTH, rng, tolerance)
    budget = max(BUDGET * trials[0].passes * max(samples, 40) / WIDTH, LEAST_BUDGET)
    squares = np.geomspace(1e-6, 1.5, 200)
    counts = np.mean([eigenvalue_counts(hopping, squares, rng) for hopping in trials], axis=0)

    def rank(candidate: Candidate) -> tuple[float, float, float]:
        return max(candidate.cost, budget), max(candidate.sigma, target), candidate.cost

    candidates: list[Candidate] = []
    # At least half of the space is left to the noise, so that a small lattice still tests the stochastic method.
    for modes in sorted({min(modes, sites // 2, MOST_MODE_ENTRIES // sites) for modes in MODES}):
        cut = float(np.interp(modes, counts, squares))
        latest = list(_candidates(trials, mass, modes, cut, samples, tolerance, rng))
        candidates += latest
        best = min(candidates, key=rank)
        if latest[0].cost > (best.cost if best.sigma <= target else budget):
            break  # more modes would cost more still
    return best.reduction


def _trial_fields(fields: Sequence[np.ndarray], rng: np.random.Generator) -> list[Hopping]:
    """The latest fields, and copies of them with random Polyakov phases, every other one with a unit of flux added.

    The copies have the near-zero modes that are rare in a chain and make the noisiest samples. Small lattices get
    more of them, because there the spectrum varies most and trials cost least.
    """
    shape = fields[-1].shape[1:]
    count = int(np.clip(2**13 // fields[-1][0].size, 2, 32))
    trials = list(fields[-(count // 2) :])
    for number in range(1, count - len(trials) + 1):
        phases = rng.uniform(-np.pi, np.pi, 2) / shape
        trials.append(fields[-number % len(fields)] + phases[:, None, None] + number % 2 * unit_flux(shape))
    return [Hopping.in_random_gauge(links, rng) for links in trials]


def _candidates(
    trials: list[Hopping], mass: float, modes: int, cut: float, samples: int, tolerance: float, rng: np.random.Generator
) -> Iterator[Candidate]:
    """One candidate for each degree, with its best floor. One Lanczos run on each field serves them all."""
    runs, passes = [], 0.0
    for hopping in trials:
        ceiling, hopping.passes = hopping.ceiling(), 0
        vectors = low_modes(hopping, modes, cut, ceiling, rng)
        log_forms(hopping, mass, vectors, EVEN, tolerance / 4 / max(1, modes))
        for_modes, hopping.passes = hopping.passes, 0
        noise = projected_noise(TRIAL_VECTORS, vectors, rng)
        logs = log_forms(hopping, mass, noise, EVEN, tolerance / 4)
        passes += (for_modes + hopping.passes * max(samples, WIDTH) / TRIAL_VECTORS) / len(trials)
        runs.append((ceiling, logs, moments(hopping, noise, ceiling, DEGREES[-1])))
    dense_algebra = modes * (modes + samples) / 10  # the QR factorisation and the projection

    for degree in DEGREES:
        # A polynomial of this degree resolves K² down to about 1/degree².
        floors = np.unique(np.minimum(np.geomspace(0.125, 32, 13) / degree**2, 1.0)).tolist()
        sigmas = np.zeros(len(floors))
        for ceiling, logs, table in runs:
            coefficients = np.array([log_coefficients(mass, floor, ceiling, degree) for floor in floors])
            sigmas = np.maximum(sigmas, 2 * np.std(logs - coefficients @ table[:, : degree + 1].T, axis=1, ddof=1))
        vector_count = colours(trials[0].shape, degree).max() + 1 + samples + modes
        cost = passes + dense_algebra + degree * vector_count / WIDTH
        yield Candidate(Reduction(modes, cut, degree, floors[sigmas.argmin()]), float(sigmas.min()), float(cost))
