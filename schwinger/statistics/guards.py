"""The conditions under which the Gamma method's error can be believed. Each guard returns at most one problem."""

import numpy as np
from scipy.special import fdtrc

from schwinger.statistics.gamma import SHORTEST_CHAIN, Analysis, Chains, analyse_chains
from schwinger.statistics.problems import Problem

TOTAL_LENGTH = 100  # in units of tau_int; the error is then known to about 20 %
CHAIN_LENGTH = 20  # in units of tau_int, so that the summation window fits into a chain
FEWEST_STAYS = 25
LARGEST_SKEWNESS = 0.2  # of the mean; that of a count of 25 rare events
DISAGREEMENT_LEVEL = 1e-4  # low, because a run tests dozens of observables
SMALLEST_WEIGHT_SHARE = 0.25  # log weights that scatter by 1.2; beyond that a run misses the largest without noticing
FEWEST_WEIGHTED_SAMPLES = 50
SMALLEST_MEAN_SIGN = 5  # in units of its error; a ratio with a less certain denominator is not normally distributed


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


def rarely_changes(values: Chains, fewest_stays: int = FEWEST_STAYS) -> list[Problem]:
    """A value that stands still has a small variance and hides its autocorrelation."""
    count = sum(map(len, values))
    if effective_stays(values) >= min(fewest_stays, count / 2):
        return []
    seen = f"the value changed {count_changes(values)} times in {count} measurements, too seldom to show its spread"
    return [Problem("rarely changes", seen, "raise steps")]


def too_short(deltas: Chains, analysis: Analysis) -> list[Problem]:
    lengths = np.array([len(chain) for chain in deltas], dtype=float)
    length = np.average(lengths, weights=lengths)  # of the chain that a typical sample is in
    if lengths.sum() >= TOTAL_LENGTH * analysis.tau_int and length >= CHAIN_LENGTH * analysis.tau_int:
        return []
    needed = analysis.tau_int * max(TOTAL_LENGTH / len(deltas), CHAIN_LENGTH)
    seen = f"{length * analysis.spacing:.0f} steps a chain against tau_int = {analysis.tau_int * analysis.spacing:.1f}"
    # A chain that is too short also underestimates tau_int, hence the factor 2.
    return [Problem("too short", seen, steps=round(2 * needed * analysis.spacing))]


def skewed(deltas: Chains, analysis: Analysis) -> list[Problem]:
    """Where rare large values carry the mean, a run that met too few of them has both a low mean and a small error."""
    pooled = np.concatenate(deltas) / analysis.error
    blocks = np.add.reduceat(pooled, np.arange(0, len(pooled), round(2 * analysis.tau_int)))
    if abs(np.sum(blocks**3)) <= LARGEST_SKEWNESS * np.sum(blocks**2) ** 1.5:
        return []
    return [Problem("rare values", "a few outlying measurements carry the mean and its error", "raise steps")]


def chains_disagree(deltas: Chains, analysis: Analysis) -> list[Problem]:
    """An F test of the means of all half chains, against the error that the fluctuations within them imply."""
    halves = [half for chain in deltas for half in np.array_split(chain, 2) if len(half) >= SHORTEST_CHAIN]
    if len(halves) < 2:
        return []
    lengths = np.array([len(half) for half in halves])
    means = np.array([half.mean() for half in halves])
    between = lengths @ (means - np.average(means, weights=lengths)) ** 2 / (len(halves) - 1)

    def agree(variance: float, freedom: float) -> bool:
        return variance > 0 and fdtrc(len(halves) - 1, freedom, between / variance) >= DISAGREEMENT_LEVEL

    # Over a short window the differences of the means add a known term to the variance, which spares a second analysis.
    freedom = lengths.sum() / (2 * analysis.window + 1)
    added = between * (len(halves) - 1) / freedom
    if between == 0 or (freedom > 4 * len(halves) and agree(analysis.error**2 * lengths.sum() - added, freedom)):
        return []
    within = analyse_chains([half - mean for half, mean in zip(halves, means, strict=True)])
    freedom = lengths.sum() / (2 * within.window + 1)
    # Each subtracted mean lowers the variance by 1/freedom (Wolff's eq. 49), and pyerrors has made up for one.
    if agree(within.error**2 * lengths.sum() * (1 + (len(halves) - 1) / freedom), freedom):
        return []
    seen = "the chains, or their first and second halves, have different means"
    return [Problem("chains disagree", seen, "drop the start with --discard, or raise warmup and steps")]


def uneven_weights(weights: np.ndarray, intended: np.ndarray | None, deviations: np.ndarray) -> list[Problem]:
    """Beside `intended` weights, a result is judged on the samples that carry its denominator and its numerator."""
    for importance in [np.ones(len(weights))] if intended is None else map(np.abs, [intended, intended * deviations]):
        if not importance.any():
            continue
        count = weight_share(importance) * len(importance)
        effective = weight_share(weights, importance) * count
        if effective < max(SMALLEST_WEIGHT_SHARE * count, min(FEWEST_WEIGHTED_SAMPLES, count / 2)):
            cure = "use noise reduction, more determinant.samples or the exact determinant"
            return [Problem("uneven weights", f"{count:.0f} weighted measurements are worth {effective:.0f}", cure)]
    return []


def cancelling_weights(weights: Chains) -> list[Problem]:
    if (pooled := np.concatenate(weights)).min() >= 0:
        return []
    scale = np.abs(pooled).mean()
    return averaged_away(pooled.mean() / scale, analyse_chains(weights).error / scale)


def averaged_away(phase: float, error: float) -> list[Problem]:
    if phase >= SMALLEST_MEAN_SIGN * error:
        return []
    seen = f"the weights' sign or phase has averaged away, to {phase:.2g} ± {error:.2g}"
    return [Problem("sign problem", seen, "raise steps, or use a smaller volume or theta")]
