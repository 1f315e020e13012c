"""A measurement's rows over all the stored fields of an ensemble, and the verdict on a mean over them."""

from dataclasses import replace

import numpy as np

from schwinger.measurement.steps import obs_name
from schwinger.observables.forms import FieldFunction
from schwinger.results.densities.fields import FieldMeasurement
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.blocks import JoinedChains
from schwinger.statistics.estimate import Estimate, mean_of
from schwinger.statistics.series import Series


class Rows:
    """The chains lie end to end. The weights of `chains` give physical means, and those of `unsigned` use |det D|.

    Identities are taken under |det D|. The force has a pole where an eigenvalue crosses zero, and only then do the
    outliers on its two sides have opposite signs, so that a run which misses them is not biased.
    """

    def __init__(self, ensemble: Ensemble, measurement: FieldMeasurement) -> None:
        self.ensemble, self.measurement = ensemble.viewed(plain=True), measurement
        tables = ensemble.on_fields(FieldFunction(measurement, measurement.key))
        self.table, self._ends = np.concatenate(tables), np.cumsum(list(map(len, tables)))[:-1]
        self.numbers = ensemble.steps_of(measurement)
        self.spacing = max((int(steps[1] - steps[0]) for steps in self.numbers if len(steps) > 1), default=1)
        weights, self.signs = np.concatenate(ensemble.saved_weights()), self["sign"][:, 0]
        self.chains, self.unsigned = (
            JoinedChains(list(map(len, tables)), each) for each in (weights, weights * self.signs)
        )

    def __getitem__(self, part: str) -> np.ndarray:
        return self.table[:, self.measurement.columns[part]]

    def split(self, series: np.ndarray) -> list[np.ndarray]:
        return np.split(series, self._ends)

    def linearised(self, values: np.ndarray) -> np.ndarray:
        """Series without weights that have the weighted means of `values`, and to first order their fluctuations."""
        means = self.chains.average(values)
        return means + (self.chains.weights * (values - means).T).T

    def series(self, linearised: np.ndarray) -> Series:
        return Series(self.split(linearised), steps=self.numbers, name=obs_name(self.ensemble.stored))

    def mean(self, linearised: np.ndarray) -> Estimate:
        """It has not been judged yet."""
        return mean_of(self.series(linearised))

    def judged(self, result: Estimate, plain: Series | None, sector_step: float = 0.0) -> Estimate:
        """A sharpened result goes before the same guards as any other. `plain` is its series before sharpening.

        What control variates leave is mostly rare outliers, and the error has been widened for those.
        """
        if result.series:
            series = replace(result.series, plain=plain, sector_step=sector_step, allows_for_outliers=True)
            result = replace(result, series=series)
        return self.ensemble.pipeline.judge(result)
