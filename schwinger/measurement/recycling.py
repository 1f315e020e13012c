"""Using rejected proposals too, to sharpen the ratios of the topological sectors' weights.

Two kinds of series have the mean zero for each sector k, where a step offers Q' and accepts it with the probability a:

    a ([|Q'| = k] - [|Q| = k])    by detailed balance
    [|Q'| = k] / q_k - 1          if whole new fields are offered, of which the share q_k lies in the sector

So any multiples of them may be subtracted from a value that follows Q. The right ones cancel the luck of which offers
were made and accepted. Each half of the steps takes them from the other, which keeps the fit from biasing the mean.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from schwinger.statistics.gamma import Chains
from schwinger.statistics.series import Series

RECYCLING_NOTE = "rejected offers of other sectors sharpen the results that follow Q; --plain gives the bare means"

_FEWEST_OFFERS = 100
_BLOCK = 32  # steps; the noise that matters is that of sums over several autocorrelation times
_BLOCKS_PER_SECTOR = 20
_REAL_GAIN = 0.9  # of the variance
_SMOOTHING = 10  # in units of the plain tau_int
_FEWEST_SMOOTHED_BLOCKS = 100  # the error comes from these, and fewer would not determine it


def with_recycled_offers(series: Series, histories: Mapping[str, Chains], tau_int: float) -> Series:
    """The series itself if nothing is gained."""
    if sum(map(len, series.values)) < _FEWEST_SMOOTHED_BLOCKS * _SMOOTHING * tau_int:
        return series
    quieter = recycled(series.values, histories, tau_int)
    return replace(series, values=quieter, probed=None, plain=series) if quieter else series


def recycled(values: Chains, histories: Mapping[str, Chains], tau_int: float = 0.5) -> list[np.ndarray] | None:
    """`values` at every step, with the same weighted mean in expectation, but less noise.

    It is None if nothing is gained, if the chains did not record their offers, or if they have other weights than
    the flattening's. `tau_int` is that of the plain values.
    """
    if "offer_share" not in histories or histories.keys() & {"log_weight", "sign"}:
        return None
    pooled = np.concatenate(values)
    weights = np.exp(np.concatenate(histories.get("log_charge_weight", [np.zeros(len(pooled))])))
    after, offered = (np.abs(np.concatenate(histories[key])) for key in ("charge", "offered_charge"))
    before, probability = np.roll(after, 1), np.concatenate(histories["offer_probability"])
    starts = np.cumsum([0, *map(len, values)])[:-1]
    probability[starts[starts < len(pooled)]] = 0  # where a chain began is not recorded
    shares, (sectors, counts) = np.concatenate(histories["offer_share"]), np.unique(offered, return_counts=True)
    sectors = sectors[counts >= _FEWEST_OFFERS][1:]  # the series of the first follow from the others
    if not 0 < _BLOCKS_PER_SECTOR * _BLOCK * len(sectors) <= len(pooled) / 2:
        return None
    inverse_shares = np.divide(1, shares, out=np.zeros(len(shares)), where=shares > 0)

    def controls() -> Iterator[np.ndarray]:
        for sector in sectors:
            yield probability * (1.0 * (offered == sector) - (before == sector))
            yield (offered == sector) * inverse_shares - (shares > 0)

    def block_sums(series: np.ndarray) -> np.ndarray:
        return np.add.reduceat(series, np.arange(0, len(pooled), _BLOCK))

    mean = np.average(pooled, weights=weights)
    noise = block_sums(weights * (pooled - mean))
    sums, half = np.column_stack([*map(block_sums, controls())]), len(noise) // 2
    early, late = (np.linalg.lstsq(sums[part], noise[part])[0] for part in (slice(half), slice(half, None)))
    is_early = np.arange(len(pooled)) < half * _BLOCK
    correction = np.zeros(len(pooled))
    for k, control in enumerate(controls()):
        correction += np.where(is_early, late[k], early[k]) * control
    if np.var(noise - block_sums(correction)) > _REAL_GAIN * np.var(noise):
        return None

    # What is left holds multiples of [|Q after| = k] - [|Q before| = k]. They cancel in the sum, but the Gamma method
    # never takes tau_int below ½, and would count them as noise.
    moves = np.column_stack([1.0 * (after == sector) - (before == sector) for sector in sectors])
    moves[starts[starts < len(pooled)]] = 0
    left = weights * (pooled - mean) - correction
    left -= moves @ np.linalg.lstsq(moves, left)[0]

    # Long stays on one field remain as a faint, slow tail under quick noise, where the Gamma method's window would end
    # too soon. Averaging over blocks keeps the sum, and lets it see that tail.
    edges = np.union1d(np.arange(0, len(pooled), round(_SMOOTHING * tau_int)), starts[starts < len(pooled)])
    lengths = np.diff(edges, append=len(pooled))
    return np.split(mean + np.repeat(np.add.reduceat(left, edges) / lengths, lengths) / weights, starts[1:])
