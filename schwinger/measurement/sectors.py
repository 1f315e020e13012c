"""Means at a fixed |Q|. The other fields stay in the series with the weight 0, so that distances in steps are kept."""

from dataclasses import replace

import numpy as np

from schwinger.measurement.guards import TOTAL_LENGTH
from schwinger.observables.forms import Measured
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.series import Series

_CURE = "raise steps, or run with `flatten_charge`"


def is_empty(series: Series) -> Problem | None:
    if not series.used or series.pooled(series.weights).any():
        return None
    return Problem(Kind.NO_DATA, "no field of this sector was measured", _CURE)


def fixed_value(measured: Measured, sectors: tuple[int, ...]) -> Estimate | None:
    """An even function of Q is known exactly at a fixed |Q|."""
    if measured.source != "charge":
        return None
    values = measured.select(np.array([*sectors, *np.negative(sectors)]))
    return None if np.ptp(values) else Estimate(float(values[0]), 0.0)


def within_sector(series: Series) -> Series:
    """With one of the sector's own values on the other fields, so that no guard takes theirs for a spread."""
    if not series.used:
        return series
    filler = np.median(series.pooled(series.values)[series.pooled(series.weights) != 0])
    pairs = zip(series.values, series.weights, strict=True)
    return replace(series, values=[np.where(weights != 0, values, filler) for values, weights in pairs], sector_step=0)


def too_few_in_sector(result: Estimate) -> Problem | None:
    """The guard `too_short` counts all steps, but only those in the sector tell anything."""
    if not (result.series and result.analysis):
        return None
    count = int(np.count_nonzero(result.series.pooled(result.series.weights)))
    if count >= (needed := TOTAL_LENGTH * result.analysis.tau_int):
        return None
    seen = f"this sector has {count} measurements, and needs {needed:.0f}"
    return Problem(Kind.RARE_SECTORS, seen, _CURE, statistic=count, limit=needed)
