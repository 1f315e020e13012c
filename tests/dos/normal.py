"""A standard normal O whose slope samples -O + noise have a known spread and autocorrelation."""

import numpy as np
from scipy.signal import lfilter


def correlated(rng, size, tau_int=0.5):
    kept = (2 * tau_int - 1) / (2 * tau_int + 1)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=size), zi=[kept * rng.normal()])[0]


def normal(rng, size, tau_int=0.5, noise=0.3):
    """With these slopes the mean of O is known `1 / noise` times better than from the values alone."""
    values = correlated(rng, size, tau_int)
    return values, noise * correlated(rng, size, tau_int) - values


def covered(estimates, truth=0.0):
    return np.mean([each.mean is not None and abs(each.mean - truth) < 2 * each.error for each in estimates])
