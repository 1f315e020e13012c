"""Weighted means over several chains, with errors from leaving out one block of steps at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

# With fewer blocks than this, an error is itself uncertain by a quarter.
FEWEST_BLOCKS = 8


class Mean(NamedTuple):
    mean: float
    error: float
    tau_int: float
    """In samples; 0.5 for independent ones."""


class Chains:
    """How samples laid end to end fall into chains, and their weights, which are scaled to a mean of one."""

    def __init__(self, lengths: Sequence[int], weights: np.ndarray | None = None) -> None:
        self.lengths = [length for length in lengths if length]
        self.size = sum(self.lengths)
        self.weights = np.ones(self.size) if weights is None else weights / weights.mean()

    def average(self, series: np.ndarray) -> np.ndarray:
        return self.weights @ series / self.size

    def tau_int(self, series: np.ndarray) -> float:
        """½ + Σ ρ(t) up to the first t ≥ 6 τ. Taken about the mean of all chains, it sees them disagree."""
        deviations = self.weights * (series - self.average(series))
        covariance = np.zeros(max(self.lengths))
        for chain in np.split(deviations, np.cumsum(self.lengths)[:-1]):
            padded = fft.next_fast_len(2 * len(chain), real=True)
            covariance[: len(chain)] += fft.irfft(np.abs(fft.rfft(chain, padded)) ** 2, padded)[: len(chain)]
        if not covariance[0] > 0:
            return 0.5
        running = np.cumsum(covariance / covariance[0]) - 0.5
        closed = np.arange(len(running)) >= 6 * running
        # About its own mean a chain's ρ(t) sums to nothing, so a window that closes late says too little.
        window = int(closed.argmax()) if closed.any() else len(running)
        return max(0.5, float(running[window] if window < len(running) // 4 else running.max()))

    def block_starts(self, length: float) -> np.ndarray:
        """Where blocks of about `length` samples begin. No block spans two chains."""
        offsets = np.cumsum([0, *self.lengths[:-1]])
        counts = [max(1, int(size / length)) for size in self.lengths]
        return np.concatenate(
            [offset + np.arange(n) * size // n for offset, size, n in zip(offsets, self.lengths, counts, strict=True)]
        )

    def replicas(self, series: np.ndarray, tau_int: float) -> np.ndarray:
        """How far the mean moves when each block is left out, scaled so that the squares sum to its variance.

        A block of b samples misses a share (τ - 1/4τ)/b of the variance, if correlations decay exponentially.
        Blocks are long enough to keep that below a tenth, and the scale puts it back.
        """
        reach = tau_int - 0.25 / tau_int
        starts = self.block_starts(max(1, min(max(10 * reach, np.sqrt(self.size) / 4), self.size / FEWEST_BLOCKS)))
        count = len(starts)
        sums = np.add.reduceat(self.weights * (series - self.average(series)), starts)
        with np.errstate(divide="ignore", invalid="ignore"):
            shifts = sums / (np.add.reduceat(self.weights, starts) - self.size)
        return shifts * np.sqrt((count - 1) / count / max(0.5, 1 - reach * count / self.size))

    def mean(self, series: np.ndarray, least_tau: float = 0.5) -> Mean:
        """`least_tau` lengthens the blocks, for a series in which a known slow mode may hide."""
        tau_int = self.tau_int(series)
        error = np.linalg.norm(self.replicas(series, max(tau_int, least_tau)))
        return Mean(float(self.average(series)), float(error), tau_int)
