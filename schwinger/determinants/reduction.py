"""Noise reduction. With M a block of D†D, any orthonormal q_j, P the projector away from them and any
polynomial p,

    log det M = Tr p(M) + Σ_j q_j† (log M - p(M)) q_j + E[z† P (log M - p(M)) P z].

Poor modes or a poor polynomial add noise, never bias.
"""

from dataclasses import dataclass

import numpy as np

from schwinger.determinants.modes import low_modes
from schwinger.determinants.polynomial import log_coefficients, moments, trace_moments
from schwinger.determinants.samples import z2_noise
from schwinger.linalg.krylov import SquaredOperator
from schwinger.linalg.lanczos import log_forms


@dataclass(frozen=True)
class Reduction:
    modes: int  # how many q_j
    cut: float  # the filter that finds them damps K² above this
    degree: int  # of p
    floor: float  # p follows the logarithm for K² above this


def projected_noise(count: int, modes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows P z, with real Z2 noise z."""
    noise = z2_noise(count, modes.shape[1], rng).astype(modes.dtype)
    noise -= (noise @ modes.conj().T) @ modes
    return noise


def reduced_samples(
    squared: SquaredOperator, reduction: Reduction, count: int, rng: np.random.Generator, tolerance: float
) -> np.ndarray:
    """Unbiased samples of -Tr log D†D = -2 log |det D|, each to within `tolerance`. They share one set of modes."""
    ceiling, degree = squared.ceiling(), reduction.degree
    coefficients = log_coefficients(squared.mass, reduction.floor, ceiling, degree)

    def remainders(vectors: np.ndarray, tolerance: float) -> np.ndarray:
        logs = log_forms(squared, vectors, tolerance)
        return logs - moments(squared, vectors, ceiling, degree) @ coefficients

    modes = low_modes(squared, reduction.modes, reduction.cut, ceiling, rng)
    known = trace_moments(squared, ceiling, degree) @ coefficients
    known += remainders(modes, tolerance / 4 / max(1, len(modes))).sum()
    noisy = [remainders(projected_noise(size, modes, rng), tolerance / 4) for size in squared.batches(count)]
    return -len(squared.blocks) * (known + np.concatenate(noisy)) - squared.log_det_of_scale
