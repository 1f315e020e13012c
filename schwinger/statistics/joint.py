"""The covariance of several autocorrelated means, and a test that two sets of them are equal."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import fdtrc

from schwinger.statistics.gamma import Chains
from schwinger.statistics.series import analyse_chains

# One cosine mode per 10 tau_int. Up to that frequency the spectrum 1/(1 + ω² tau²) averages 3 % below its limit.
SAMPLES_PER_MODE = 10


class Covariance(NamedTuple):
    """The covariance of a vector of means, distributed as a Wishart matrix with `freedom` degrees of freedom."""

    matrix: np.ndarray
    freedom: int


def covariance_of_means(chains: Chains) -> Covariance:
    """From chains of the shape (samples, observables), none of them constant.

    The lowest cosine modes of a stationary series are nearly independent and normal, each with N times the
    covariance of the mean. pyerrors' `covariance` will not do: it takes the correlations at lag 0, as if all
    combinations of the observables were equally slow, and does not say how well it is determined.
    """
    pooled = np.concatenate(chains)
    pooled = pooled - pooled.mean(axis=0)
    # Among many columns some combination is slow by chance, so the search takes at most one for every 20 samples.
    combination = _slowest_combination(pooled[:, :: 1 + 20 * pooled.shape[1] // len(pooled)])
    slowest = max(analyse_chains([series]).tau_int for series in [*pooled.T, combination])
    freedom = max(1, int(len(pooled) / (SAMPLES_PER_MODE * slowest)))
    modes = dct(pooled, norm="ortho", axis=0)[1 : freedom + 1]
    return Covariance(modes.T @ modes / (freedom * len(pooled)), freedom)


def _slowest_combination(centred: np.ndarray) -> np.ndarray:
    """The linear combination of the columns with the largest autocorrelation at lag 1."""
    white = np.linalg.svd(centred / centred.std(axis=0), full_matrices=False).U
    lagged = white[1:].T @ white[:-1]
    return white @ np.linalg.eigh(lagged + lagged.T).eigenvectors[:, -1]


def hotelling_p_value(chi_squared: float, dimension: int, freedom: float) -> float:
    """The tail of χ² when its covariance is an estimate: χ² (ν - p + 1) / (ν p) follows F(p, ν - p + 1)."""
    rest = freedom - dimension + 1
    return float(fdtrc(dimension, rest, chi_squared * rest / (freedom * dimension)))


def equal_means_p_value(first: Chains, second: Chains) -> float | None:
    """The p-value of equal means for independent ensembles, or None if they are too short to give a covariance."""
    sides = [covariance_of_means(first), covariance_of_means(second)]
    difference = np.concatenate(first).mean(axis=0) - np.concatenate(second).mean(axis=0)
    dimension = len(difference)
    if min(side.freedom for side in sides) < dimension:
        return None
    inverse = np.linalg.pinv(sides[0].matrix + sides[1].matrix, hermitian=True)
    # The sum of two Wishart matrices is treated as one, with the degrees of freedom of Krishnamoorthy and Yu.
    shares = [(side.matrix @ inverse, side.freedom) for side in sides]
    spread = sum((np.trace(share @ share) + np.trace(share) ** 2) / freedom for share, freedom in shares)
    return hotelling_p_value(difference @ inverse @ difference, dimension, dimension * (dimension + 1) / spread)
