"""The choice of modes and polynomial: the cheapest that is quiet enough, or else the quietest that is affordable.

Cost is counted in passes over the links and never read from a clock, so the same fields and random numbers give the
same choice.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from schwinger.estimators.hopping import EVEN, Hopping
from schwinger.estimators.lanes import WIDTH
from schwinger.estimators.modes import eigenvalue_counts, low_modes
from schwinger.estimators.polynomial import colours, log_coefficients, moments
from schwinger.estimators.quadrature import log_forms
from schwinger.estimators.reduction import Reduction, projected_noise
from schwinger.estimators.samples import plain_samples
from schwinger.lattice.gauge import unit_flux

MODES = (0, 8, 16, 32, 64, 128)
DEGREES = (1, 2, 3, 5, 7, 9, 11, 15, 19, 23, 31, 47, 63)
MOST_MODE_ENTRIES = 2**21  # 32 MB
TRIAL_VECTORS = 24
BUDGET = 3.0  # in plain estimates of at least 40 samples
FREE_WORK = 2e5  # passes times sites that are always affordable: a millisecond or two


class Candidate(NamedTuple):
    reduction: Reduction
    sigma: float  # of one sample of -Tr log D†D, on the noisiest trial field
    cost: float


def untuned(sites: int) -> Reduction:
    """A choice that needs no trial fields."""
    return Reduction(modes=min(8, sites // 2), cut=0.2, degree=7, floor=0.1)


def tune_reduction(
    fields: Sequence[np.ndarray], mass: float, samples: int, target: float, tolerance: float, rng: np.random.Generator
) -> Candidate:
    """The best reduction for estimates of `samples` samples whose σ should stay below `target`."""
    trials = _trial_fields(fields, rng)
    sites = trials[0].sites
    plain_samples(trials[0], mass, WIDTH, rng, tolerance)
    budget = max(BUDGET * trials[0].passes * max(samples, 40) / WIDTH, FREE_WORK / sites)
    squares = np.geomspace(1e-6, 1.5, 200)
    counts = np.mean([eigenvalue_counts(hopping, squares, rng) for hopping in trials], axis=0)

    def rank(candidate: Candidate) -> tuple[float, float, float]:
        return max(candidate.cost, budget), max(candidate.sigma, target), candidate.cost

    candidates: list[Candidate] = []
    # At least half of the space is left to the noise, or a tiny lattice would not test the stochastic method at all.
    for modes in sorted({min(modes, sites // 2, MOST_MODE_ENTRIES // sites) for modes in MODES}):
        cut = float(np.interp(modes, counts, squares))
        latest = list(_candidates(trials, mass, modes, cut, samples, tolerance, rng))
        candidates += latest
        best = min(candidates, key=rank)
        if latest[0].cost > (best.cost if best.sigma <= target else budget):
            break  # more modes would cost more still
    return best


def _trial_fields(fields: Sequence[np.ndarray], rng: np.random.Generator) -> list[Hopping]:
    """The latest few fields, fewer on large lattices, and one in the next topological sector.

    That sector may be too rare to be among the fields, and its near-zero mode makes it the noisiest.
    """
    shape = fields[-1].shape[1:]
    count = int(np.clip(2**14 // fields[-1][0].size, 1, 7))
    return [Hopping.in_random_gauge(links, rng) for links in [*fields[-count:], fields[-1] + unit_flux(shape)]]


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

    def sigma(degree: int, floor: float) -> float:
        return 2 * max(
            float(np.std(logs - table[:, : degree + 1] @ log_coefficients(mass, floor, ceiling, degree), ddof=1))
            for ceiling, logs, table in runs
        )

    for degree in DEGREES:
        # A polynomial of this degree resolves K² down to about 1/degree².
        floors = np.unique(np.minimum(np.geomspace(0.25, 32, 15) / degree**2, 1.0))
        least, floor = min((sigma(degree, floor), floor) for floor in floors.tolist())
        vector_count = colours(trials[0].shape, degree).max() + 1 + samples + modes
        cost = passes + dense_algebra + degree * vector_count / WIDTH
        yield Candidate(Reduction(modes, cut, degree, floor), least, float(cost))
