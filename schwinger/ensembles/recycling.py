"""Using rejected proposals too, to sharpen the ratios of the topological sectors' weights.

A step that offers the charge Q' with the probability a of acceptance gives, for each sector k,

    Z_k = a ([|Q'| = k] - [|Q| = k]).

By detailed balance Z_k has the mean zero, so any multiple of it may be subtracted from a function of Q. The right
multiples cancel the luck of which offers were made and accepted. Each half of the steps takes them from the other
half, which keeps the fit from biasing the mean.
"""

from collections.abc import Mapping

import numpy as np

from schwinger.statistics.gamma import Chains

_BLOCK = 16  # steps; the noise that matters is that of sums over several autocorrelation times
_BLOCKS_PER_SECTOR = 20
_REAL_GAIN = 0.9  # of the variance


def recycled(values: Chains, histories: Mapping[str, Chains]) -> list[np.ndarray]:
    """`values` of a function of Q at every step, with the same weighted mean in expectation, but less noise.

    They come back as they are unless the chains recorded their offers, and have no weights but `flatten_charge`'s.
    """
    if "offer_probability" not in histories or histories.keys() & {"log_weight", "sign"}:
        return list(values)
    pooled, weights = np.concatenate(values), np.exp(np.concatenate(histories["log_charge_weight"]))
    after, offered = (np.abs(np.concatenate(histories[key])) for key in ("charge", "offered_charge"))
    before, probability = np.roll(after, 1), np.concatenate(histories["offer_probability"])
    starts = np.cumsum([0, *map(len, values)])[:-1]
    probability[starts[starts < len(pooled)]] = 0  # where a chain began is not recorded
    sectors = np.arange(1, after.max(initial=0) + 1)
    if not 0 < _BLOCKS_PER_SECTOR * _BLOCK * len(sectors) <= len(pooled) / 2:
        return list(values)

    def block_sums(series: np.ndarray) -> np.ndarray:
        return np.add.reduceat(series, np.arange(0, len(pooled), _BLOCK))

    def control(sector: float) -> np.ndarray:
        return probability * (1.0 * (offered == sector) - (before == sector))

    noise = block_sums(weights * (pooled - np.average(pooled, weights=weights)))
    controls, half = np.column_stack([block_sums(control(sector)) for sector in sectors]), len(noise) // 2
    early, late = (np.linalg.lstsq(controls[part], noise[part])[0] for part in (slice(half), slice(half, None)))
    is_early = np.arange(len(pooled)) < half * _BLOCK
    correction = sum(np.where(is_early, late[k], early[k]) * control(sector) for k, sector in enumerate(sectors))
    if np.var(noise - block_sums(correction)) > _REAL_GAIN * np.var(noise):
        return list(values)
    return np.split(pooled - correction / weights, starts[1:])
