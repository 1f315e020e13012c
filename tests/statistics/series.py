"""Synthetic chains with known answers."""

import numpy as np
from scipy.signal import lfilter


def autoregressive(rng, length, tau_int, *columns):
    """Stationary, with mean 0 and variance 1."""
    rho = (2 * tau_int - 1) / (2 * tau_int + 1)
    noise = rng.normal(size=(length, *columns))
    noise[1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise, axis=0)


def with_rejections(rng, chain, acceptance):
    accepted = rng.random(len(chain)) < acceptance
    return chain[np.maximum.accumulate(np.where(accepted, np.arange(len(chain)), 0))]
