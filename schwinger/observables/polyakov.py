"""Polyakov loops P(x) = exp(i Σ_t links_0(t, x)), without the sign of the fermions' antiperiodic boundary."""

import numpy as np
from numpy.typing import ArrayLike

from schwinger.lattice.gauge import as_links


def _lines(links: ArrayLike) -> np.ndarray:
    return np.exp(1j * as_links(links)[0].sum(axis=0))


def polyakov_loop(links: ArrayLike) -> float:
    """Re P averaged over space. Charge conjugation makes the mean of Im P zero."""
    return float(_lines(links).real.mean())


def polyakov_correlator(links: ArrayLike) -> np.ndarray:
    """Re P(x + r) P(x)* averaged over x, for r = 0 to L - 1."""
    lines = _lines(links)
    return np.fft.ifft(np.abs(np.fft.fft(lines)) ** 2).real / len(lines)
