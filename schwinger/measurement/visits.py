"""A chain's visits to the topological sectors other than 0."""

import numpy as np

from schwinger.statistics.diagnostics import stays, weight_share
from schwinger.statistics.gamma import Chains


class Visits:
    """A visit is a stretch of samples with one charge that is not 0. The charge may be Q, or an operator's index."""

    def __init__(self, charges: Chains) -> None:
        self.samples = sum(map(len, charges))
        each_chain = (stays(chain) for chain in charges if len(chain))
        self.lengths = np.concatenate([np.empty(0), *(lengths[values != 0] for values, lengths in each_chain)])

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def share(self) -> float:
        """Of the samples."""
        return float(self.lengths.sum() / self.samples)

    @property
    def unevenness(self) -> float:
        """How many of these visits are worth one of equally long visits."""
        return 1 / weight_share(self.lengths) if len(self) else 1.0

    @property
    def typical_length(self) -> float:
        """Of the visit that a typical charged sample is in."""
        return float(self.lengths.mean() * self.unevenness) if len(self) else 1.0

    @property
    def are_heavy_tailed(self) -> bool:
        """A visit that may end with the same chance on every step has the variance h (h - 1) about its mean length h.

        Much more means that some fields hold the chain.
        """
        return bool(len(self)) and self.lengths.var() > 2 * self.lengths.mean() * (self.lengths.mean() - 1)
