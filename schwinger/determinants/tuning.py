"""Chooses the number of low modes and the degree of the polynomial for the noise reduction.

It takes the cheapest choice whose noise is low enough. If there is none within the budget, it takes the least noisy one
that is. Cost is counted in passes over the links and never read from a clock, so the same fields and random numbers
always give the same choice.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from schwinger.determinants.modes import eigenvalue_counts, low_modes
from schwinger.determinants.polynomial import log_coefficients, moments
from schwinger.determinants.reduction import Reduction, projected_noise
from schwinger.determinants.samples import plain_samples
from schwinger.lattice.gauge import in_random_gauge, unit_flux
from schwinger.linalg.krylov import SquaredOperator
from schwinger.linalg.lanczos import log_forms
from schwinger.linalg.lanes import WIDTH

MODES = (0, 8, 16, 32, 64, 128)
DEGREES = (1, 2, 3, 5, 7, 9, 11, 15, 19, 23, 31, 47, 63)
MOST_MODE_ENTRIES = 2**21  # 32 MB
# With fewer components than this, the spectrum varies too much between fields to tune on. The modes then span the whole
# space, which leaves no noise.
FEWEST_NOISY_ENTRIES = 8
TRIAL_VECTORS = 24
BUDGET = 8.0  # the most that an estimate may cost, in units of a plain one with at least 40 samples
LEAST_BUDGET = 2000  # in passes; it applies where plain Lanczos ends after a few steps and so costs little


class Candidate(NamedTuple):
    reduction: Reduction
    sigma: float  # of one sample of -Tr log D†D, on the noisiest trial field
    cost: float


def untuned(size: int) -> Reduction:
    """A choice that needs no trial fields."""
    return Reduction(modes=size if size < FEWEST_NOISY_ENTRIES else min(8, size // 2), cut=0.2, degree=7, floor=0.1)


def tune_reduction(
    trials: Sequence[SquaredOperator], samples: int, target: float, tolerance: float, rng: np.random.Generator
) -> Reduction:
    """The best reduction for estimates of `samples` samples whose σ should stay below `target` on `trials`."""
    size = trials[0].size
    if size < FEWEST_NOISY_ENTRIES:
        return untuned(size)
    plain_samples(trials[0], WIDTH, rng, tolerance)
    budget = max(BUDGET * trials[0].passes * max(samples, 40) / WIDTH, LEAST_BUDGET)
    squares = np.geomspace(1e-6, 1.5, 200)
    counts = np.mean([eigenvalue_counts(squared, squares, rng) for squared in trials], axis=0)
    # The exact trace of a polynomial takes `degree` passes for each WIDTH colours. That of a constant is free.
    degrees = list(takewhile(lambda degree: degree * (trials[0].colours(degree).max() + 1) <= WIDTH * budget, DEGREES))

    def rank(candidate: Candidate) -> tuple[float, float, float]:
        return max(candidate.cost, budget), max(candidate.sigma, target), candidate.cost

    candidates: list[Candidate] = []
    # At least half of the space is left to the noise, so that a small lattice still tests the stochastic method.
    for modes in sorted({min(modes, size // 2, MOST_MODE_ENTRIES // size) for modes in MODES}):
        cut = float(np.interp(modes, counts, squares))
        latest = list(_candidates(trials, modes, cut, degrees or [0], samples, tolerance, rng))
        candidates += latest
        best = min(candidates, key=rank)
        if latest[0].cost > (best.cost if best.sigma <= target else budget):
            break  # more modes would cost more still
    return best.reduction


def trial_fields(fields: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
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
    return [in_random_gauge(links, rng) for links in trials]


def _candidates(
    trials: Sequence[SquaredOperator],
    modes: int,
    cut: float,
    degrees: list[int],
    samples: int,
    tolerance: float,
    rng: np.random.Generator,
) -> Iterator[Candidate]:
    """For this number of modes, one candidate for each degree, with the `floor` that gives it the least noise.

    The costly part is the Lanczos run on each trial field, and all candidates share it.
    """
    runs, passes, mass, blocks = [], 0.0, trials[0].mass, len(trials[0].blocks)
    for squared in trials:
        ceiling, squared.passes = squared.ceiling(), 0
        vectors = low_modes(squared, modes, cut, ceiling, rng)
        log_forms(squared, vectors, tolerance / 4 / max(1, modes))
        for_modes, squared.passes = squared.passes, 0
        noise = projected_noise(TRIAL_VECTORS, vectors, rng)
        logs = log_forms(squared, noise, tolerance / 4)
        passes += (for_modes + squared.passes * max(samples, WIDTH) / TRIAL_VECTORS) / len(trials)
        runs.append((ceiling, logs, moments(squared, noise, ceiling, degrees[-1])))
    dense_algebra = modes * (modes + samples) / 10  # the QR factorisation and the projection

    for degree in degrees:
        # A polynomial of this degree resolves K² down to about 1/degree².
        floors = np.unique(np.minimum(np.geomspace(0.125, 32, 13) / max(degree, 1) ** 2, 1.0)).tolist()
        sigmas = np.zeros(len(floors))
        for ceiling, logs, table in runs:
            coefficients = np.array([log_coefficients(mass, floor, ceiling, degree) for floor in floors])
            sigmas = np.maximum(sigmas, blocks * np.std(logs - coefficients @ table[:, : degree + 1].T, axis=1, ddof=1))
        vector_count = trials[0].colours(degree).max() + 1 + samples + modes
        cost = passes + dense_algebra + degree * vector_count / WIDTH
        yield Candidate(Reduction(modes, cut, degree, floors[sigmas.argmin()]), float(sigmas.min()), float(cost))
