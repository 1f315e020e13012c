"""The bias of a selector: how far <exp(-X)> is from exp(-S). By the paper's formulas, and by measurement.

A measurement draws sets of n samples from a large pool of them. The pool is sorted, and shifted so that S = 0.
<exp(-X)> is dominated by rare low values of X, which plain resampling misses once X scatters by more than 1 or 2. So
low values are drawn more often than they occur, and weights correct for that (importance sampling).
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
    """log <exp(logs)>, or NaN if a few terms dominate the mean, which is then too uncertain to use."""
    if 1 / np.sum(softmax(logs) ** 2) < FEWEST_EFFECTIVE_TERMS:
        return math.nan
    return float(logsumexp(logs) - math.log(len(logs)))


def unknown_sigma_error(pool: np.ndarray, rows: np.ndarray) -> float:
    """The logarithm of the paper's eq. 13, <exp(πσ (σ - S)/4n)>, over rows of n samples with standard deviation S."""
    sigma = float(pool.std(ddof=1))
    return log_mean_exp(linear_root(rows.shape[1], sigma) * (sigma - rows.std(axis=1, ddof=1)))


def order_statistic_bias(pool: np.ndarray, n: int, repeats: int, rng: np.random.Generator) -> float:
    """log <exp(-X_(i))>, where X_(i) is the order statistic of n samples from the pool.

    The i-th smallest of n uniform numbers has a beta distribution. That gives the chance of each rank in the pool,
    which is drawn first, with the extra weight exp(-X). The samples below and above it are drawn next. The selector may
    then choose another i than the one assumed, and the weights allow for that.
    """
    # A set of samples with a small standard deviation gets a low i, and so counts most. So assume the i of a standard
    # deviation that is two standard errors too low.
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
    """log <exp(-X)> for the penalty method, where X = mean + variance / 2n of n samples from the pool.

    Each sample x is drawn with the extra weight exp(-x/n). Together these weights make up the factor exp(-mean).
    """
    rows = rng.choice(pool, (repeats, n), p=softmax(-pool / n))
    return n * float(logsumexp(-pool / n) - math.log(len(pool))) + log_mean_exp(rows.mean(axis=1) - penalties(rows))
