"""How far a selector's <exp(-X)> is from exp(-S): the paper's formulas, and measurements on a pool of samples.

A pool is sorted and centred, so that S = 0. <exp(-X)> is ruled by rare low values of X, which plain resampling
misses once X scatters by more than 1 or 2. So the resampling leans toward them, and weights undo the leaning.
"""

import math

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import betainc, erfc, logsumexp, softmax

from schwinger.determinants.selectors import order_index, order_statistics, penalties

FEWEST_EFFECTIVE_TERMS = 10


def linear_root(n: int, sigma: float) -> float:
    """The paper's eq. 11: x_α = πσ/4n."""
    return math.pi * sigma / (4 * n)


def exact_root(n: int, sigma: float) -> float:
    """The smaller root of the paper's eq. 9, x = (πσ/4n) (1 - erf²(x/√2)) exp(x²). NaN where there is none."""

    def slope(x: float) -> float:
        tail = erfc(x / math.sqrt(2))
        return x / (tail * (2 - tail) * math.exp(x * x))

    peak = minimize_scalar(lambda x: -slope(x), bounds=(0, 3), method="bounded").x
    wanted = linear_root(n, sigma)
    return brentq(lambda x: slope(x) - wanted, 0, peak) if wanted <= slope(peak) else math.nan


def log_mean_exp(logs: np.ndarray) -> float:
    """log <exp(logs)>, or NaN where a few terms rule the mean and so it is not known."""
    if 1 / np.sum(softmax(logs) ** 2) < FEWEST_EFFECTIVE_TERMS:
        return math.nan
    return float(logsumexp(logs) - math.log(len(logs)))


def unknown_sigma_error(pool: np.ndarray, rows: np.ndarray) -> float:
    """The logarithm of the paper's eq. 13, <exp(πσ (σ - S)/4n)>, over rows of n samples with standard deviation S."""
    sigma = float(pool.std(ddof=1))
    return log_mean_exp(linear_root(rows.shape[1], sigma) * (sigma - rows.std(axis=1, ddof=1)))


def order_statistic_bias(pool: np.ndarray, n: int, repeats: int, rng: np.random.Generator) -> float:
    """log <exp(-X_(i))>.

    The i-th smallest of n uniform numbers has a beta distribution. It is drawn with the extra weight exp(-X), and
    then the samples below and above it. The selector chooses its own i, which the weights allow for.
    """
    # Sets of samples with a small S have a low i and so count most: lean to an S two standard errors low.
    i = int(order_index(n, pool.std(ddof=1) * max(0, 1 - math.sqrt(2 / n))))
    chances = np.diff(betainc(i, n - i + 1, np.linspace(0, 1, len(pool) + 1))).clip(0)
    with np.errstate(divide="ignore"):
        leaning = np.log(chances) - pool
    ranks = rng.choice(len(pool), (repeats, 1), p=softmax(leaning))
    pivots = ranks + rng.random((repeats, 1))
    below = pivots * rng.random((repeats, i - 1))
    above = pivots + (len(pool) - pivots) * rng.random((repeats, n - i))
    rows = pool.take(np.hstack([below, ranks, above]).astype(int), mode="clip")
    return float(logsumexp(leaning)) + log_mean_exp(pool[ranks[:, 0]] - order_statistics(rows))


def penalty_bias(pool: np.ndarray, n: int, repeats: int, rng: np.random.Generator) -> float:
    """log <exp(-mean - S²/2n)>. Each sample is drawn with the extra weight exp(-X/n), which takes in the mean."""
    rows = rng.choice(pool, (repeats, n), p=softmax(-pool / n))
    return n * float(logsumexp(-pool / n) - math.log(len(pool))) + log_mean_exp(rows.mean(axis=1) - penalties(rows))
