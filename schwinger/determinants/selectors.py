"""Ways to turn n samples of an action S into one value X with <exp(-X)> close to exp(-S)."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError

Selector = Callable[[np.ndarray], float]


def _as_row(samples: ArrayLike) -> np.ndarray:
    values = np.asarray(samples)
    if values.dtype.kind not in "iuf" or values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all():
        raise InputError("samples must be a one-dimensional array of at least two finite real numbers")
    return values.astype(float)[None]


def order_index(n: int, sigma: float | np.ndarray) -> np.ndarray:
    """The paper's eq. 12, i = [n/2 + sqrt(π/2) σ/4] + 1, counted from 1; or n, which it passes at σ = 1.6 n."""
    return np.minimum(np.floor(n / 2 + math.sqrt(math.pi / 2) * sigma / 4) + 1, n).astype(int)


def order_statistics(rows: np.ndarray) -> np.ndarray:
    index = order_index(rows.shape[1], rows.std(axis=1, ddof=1))
    return np.sort(rows)[np.arange(len(rows)), index - 1]


def penalties(rows: np.ndarray) -> np.ndarray:
    return rows.mean(axis=1) + rows.var(axis=1, ddof=1) / (2 * rows.shape[1])


def order_statistic(samples: ArrayLike) -> float:
    """The paper's estimate X of an action S from noisy samples, chosen so that exp(-X) averages to about exp(-S).

    Parameters
    ----------
    samples
        n ≥ 2 unbiased samples of S, as from `action_samples`.

    Returns
    -------
    float
        The i-th smallest sample, with i = [n/2 + sqrt(π/2) σ/4] + 1 (eq. 12) and σ the samples' standard deviation.
        Where i > n it is the largest.

    Examples
    --------
    >>> schwinger.order_statistic([3.0, 1.0, 2.0, 5.0, 4.0])
    3.0
    """
    return float(order_statistics(_as_row(samples))[0])


def penalty(samples: ArrayLike) -> float:
    """The penalty method's estimate X of an action S from noisy samples.

    For normal samples <exp(-mean)> = exp(-S + σ²/2n), so adding σ²/2n to their mean removes the bias.

    Parameters
    ----------
    samples
        n ≥ 2 unbiased samples of S, as from `action_samples`.

    Returns
    -------
    float
        The mean plus σ²/2n, with the sample variance for σ².

    Examples
    --------
    >>> schwinger.penalty([3.0, 1.0, 2.0, 5.0, 4.0])
    3.25
    """
    return float(penalties(_as_row(samples))[0])


SELECTORS: dict[str, Selector] = {"order_statistic": order_statistic, "penalty": penalty}
