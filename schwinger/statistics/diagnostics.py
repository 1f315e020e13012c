"""Numbers that describe how well chains have sampled. `measurement.guards` sets them against their limits."""

import numpy as np
from scipy.special import fdtrc

from schwinger.statistics.gamma import SHORTEST_CHAIN, Analysis, Chains
from schwinger.statistics.series import analyse_chains


def stays(chain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the length of each stretch over which the chain does not change."""
    edges = np.flatnonzero(np.concatenate([[True], chain[1:] != chain[:-1], [True]]))
    return chain[edges[:-1]], edges[1:] - edges[:-1]


def effective_stays(chains: Chains) -> float:
    """(Σ h)² / Σ h² over the lengths h of the stays: their number, if they were equally long."""
    lengths = np.concatenate([stays(chain)[1] for chain in chains]).astype(float)
    return float(lengths.sum() ** 2 / (lengths @ lengths))


def count_changes(chains: Chains) -> int:
    return sum(int(np.count_nonzero(np.diff(chain))) for chain in chains)


def weight_share(weights: np.ndarray, importance: np.ndarray | None = None) -> float:
    """Kish's effective sample size (Σ w)² / Σ w² as a share of the samples, which count by their `importance`."""
    moduli = np.abs(weights) / np.abs(weights).max()
    squares = np.average(moduli**2, weights=importance)
    return float(np.average(moduli, weights=importance) ** 2 / squares) if squares else 0.0


def skewness_of_mean(deltas: Chains, analysis: Analysis) -> float:
    """Its modulus, from sums over 2 tau_int fluctuations. For a count of n rare events it is 1/√n."""
    pooled = np.concatenate(deltas) / analysis.error
    blocks = np.add.reduceat(pooled, np.arange(0, len(pooled), round(2 * analysis.tau_int)))
    return float(abs(np.sum(blocks**3)) / np.sum(blocks**2) ** 1.5) if blocks.any() else 0.0


def agreement_of_halves(deltas: Chains, analysis: Analysis) -> float:
    """The p-value of an F test of the means of all half chains, against the fluctuations within the halves."""
    halves = [half for chain in deltas for half in np.array_split(chain, 2) if len(half) >= SHORTEST_CHAIN]
    if len(halves) < 2:
        return 1.0
    lengths = np.array([len(half) for half in halves])
    means = np.array([half.mean() for half in halves])
    between = lengths @ (means - np.average(means, weights=lengths)) ** 2 / (len(halves) - 1)
    if between == 0:
        return 1.0

    def p_value(variance: float, freedom: float) -> float:
        return float(fdtrc(len(halves) - 1, freedom, between / variance)) if variance > 0 else 0.0

    # Over a short window the differences of the means add a known term to the variance. Taking it out gives a rough
    # p-value without a second analysis, which is good enough unless it is small.
    freedom = lengths.sum() / (2 * analysis.window + 1)
    rough = p_value(analysis.error**2 * lengths.sum() - between * (len(halves) - 1) / freedom, freedom)
    if freedom > 4 * len(halves) and rough > 1e-3:
        return rough
    within = analyse_chains([half - mean for half, mean in zip(halves, means, strict=True)])
    freedom = lengths.sum() / (2 * within.window + 1)
    # Each subtracted mean lowers the variance by 1/freedom (Wolff's eq. 49), and pyerrors has made up for one.
    return p_value(within.error**2 * lengths.sum() * (1 + (len(halves) - 1) / freedom), freedom)
