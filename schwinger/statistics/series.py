"""The numbers that a result is the mean of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from schwinger.statistics.gamma import SHORTEST_CHAIN, Analysis, Chains, analyse_fluctuations


class Weighting(NamedTuple):
    """The two factors of each sample's weight, or None for a factor that is 1 throughout. Either may be negative."""

    incidental: Chains | None = None
    """It would best be even, as the factor that leads to another action would."""
    intended: Chains | None = None
    """It is meant to be uneven, as the factor that undoes the flattening of rare sectors is."""

    @property
    def product(self) -> list[np.ndarray] | None:
        if not (factors := [factor for factor in self if factor is not None]):
            return None
        return [np.prod(chain, axis=0) for chain in zip(*factors, strict=True)]


class Probed(NamedTuple):
    """An observable on trial fields. They are no samples, and serve only to look beyond the values that a run met."""

    values: np.ndarray
    shares: np.ndarray
    """Roughly the share of the target's weight that each trial field stands for."""
    weights: np.ndarray
    """What each would weigh as a sample, relative to the mean weight, apart from any flattening of its sector."""


@dataclass(frozen=True, eq=False)
class Series:
    """One real number for each sample of each chain. Chains may differ in length, and may be empty."""

    values: Chains
    weighting: Weighting = Weighting()  # noqa: RUF009  (a tuple cannot change)
    steps: Chains | None = None
    """The number of each sample's step, if the steps are not simply 0, 1, 2, ..."""
    name: str = "chain"
    """Of the ensemble. pyerrors treats means of one name as correlated."""

    # What the guards must know of the observable, and cannot tell from its values.
    charges: Chains | None = None
    """Each sample's topological charge or index, if the observable is a function of that alone."""
    sector_step: float = 0.0
    """How far one unit of charge moves the value, where a formula gives that."""
    probed: Probed | None = None
    plain: "Series | None" = None
    """The series before control variates reduced its noise, if they did."""
    allows_for_outliers: bool = False
    """Whether the error has been widened for the rare outliers that control variates leave."""

    @cached_property
    def used(self) -> list[int]:
        """The chains that count. One that is too short for an error is left out, if there are longer ones."""
        shortest = SHORTEST_CHAIN if max(map(len, self.values), default=0) >= SHORTEST_CHAIN else 1
        return [number for number, chain in enumerate(self.values) if len(chain) >= shortest]

    def in_use(self, chains: Chains) -> list[np.ndarray]:
        """The entries for the `used` chains, from a list with one for every chain."""
        return [chains[number] for number in self.used]

    def pooled(self, chains: Chains) -> np.ndarray:
        return np.concatenate(self.in_use(chains))

    @cached_property
    def weights(self) -> list[np.ndarray]:
        """Up to a factor."""
        return self.weighting.product or [np.ones(len(chain)) for chain in self.values]

    @cached_property
    def mean(self) -> float:
        return float(np.average(self.pooled(self.values), weights=self.pooled(self.weights)))

    def fluctuations(self) -> list[np.ndarray]:
        """w (x - mean) / <w> for every chain. Their plain mean is, to first order, the weighted mean's noise."""
        scale = self.pooled(self.weights).mean()
        return [
            weights / scale * (values - self.mean) for values, weights in zip(self.values, self.weights, strict=True)
        ]


def analyse_chains(values: Chains, weights: Chains | None = None) -> Analysis:
    return analyse_fluctuations(Series(values, Weighting(weights)).fluctuations())


def first_order(value: float, gradient: np.ndarray, parts: Sequence[Series]) -> Series:
    """A function of the means of `parts`, expanded about them. They must have the same samples and weights."""

    def expanded(columns: Sequence[np.ndarray]) -> np.ndarray:
        terms = (slope * (column - part.mean) for slope, column, part in zip(gradient, columns, parts, strict=True))
        return value + np.sum(list(terms), axis=0)

    first, probes = parts[0], [part.probed for part in parts if part.probed]
    values = [expanded(chains) for chains in zip(*(part.values for part in parts), strict=True)]
    series = Series(values, first.weighting, first.steps, first.name)
    if len(probes) < len(parts):
        return series
    return replace(series, probed=probes[0]._replace(values=expanded([probe.values for probe in probes])))
