"""Samples of several chains laid end to end, and the jackknife over blocks of them.

The density of states fits on some stretches of samples and applies the fit to others, so its errors come from blocks.
"""

from collections.abc import Sequence

import numpy as np

from schwinger.statistics.estimate import Estimate
from schwinger.statistics.series import analyse_chains

# With fewer blocks than this, an error is itself uncertain by a quarter.
FEWEST_BLOCKS = 8


class JoinedChains:
    """The chains' lengths and their weights, which are scaled to a mean of one."""

    def __init__(self, lengths: Sequence[int], weights: np.ndarray | None = None) -> None:
        self.lengths = [length for length in lengths if length]
        self.size = sum(self.lengths)
        self.weights = np.ones(self.size) if weights is None else weights / weights.mean()

    def average(self, series: np.ndarray) -> np.ndarray:
        return self.weights @ series / self.size

    def tau_int(self, series: np.ndarray) -> float:
        """In samples."""
        ends = np.cumsum(self.lengths)[:-1]
        return analyse_chains(np.split(series, ends), np.split(self.weights, ends)).tau_int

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

    def mean(self, series: np.ndarray, least_tau: float = 0.5) -> Estimate:
        """`least_tau` lengthens the blocks, for a series that may hide a known slow mode."""
        tau_int = self.tau_int(series)
        error = float(np.linalg.norm(self.replicas(series, max(tau_int, least_tau))))
        return Estimate(float(self.average(series)), error if np.isfinite(error) else None, tau_int)
