"""A measurement's rows over all the stored fields of an ensemble, and the verdict on a mean over them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from schwinger.measurement.health import Samples
from schwinger.measurement.steps import obs_name
from schwinger.observables.definitions import FieldFunction
from schwinger.results.densities.fields import FieldMeasurement
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.blocks import Chains
from schwinger.statistics.estimate import Estimate, estimate
from schwinger.statistics.problems import Problem


class Rows:
    """The chains lie end to end. The weights of `chains` give physical means, and those of `unsigned` use |det D|.

    Identities are taken under |det D|. The force has a pole where an eigenvalue crosses zero, and only then do the
    outliers on its two sides have opposite signs, so that a run which misses them is not biased.
    """

    def __init__(self, ensemble: Ensemble, measurement: FieldMeasurement) -> None:
        self.ensemble, self.measurement = ensemble, measurement
        tables = ensemble.on_fields(FieldFunction(measurement, measurement.key))
        self.table, self._ends = np.concatenate(tables), np.cumsum(list(map(len, tables)))[:-1]
        self.numbers = ensemble.steps_of(measurement)
        self.spacing = max((int(steps[1] - steps[0]) for steps in self.numbers if len(steps) > 1), default=1)
        weights, self.signs = np.concatenate(ensemble.saved_weights()), self["sign"][:, 0]
        self.chains, self.unsigned = (Chains(list(map(len, tables)), each) for each in (weights, weights * self.signs))

    def __getitem__(self, part: str) -> np.ndarray:
        return self.table[:, self.measurement.columns[part]]

    def split(self, series: np.ndarray) -> list[np.ndarray]:
        return np.split(series, self._ends)

    def linearised(self, values: np.ndarray) -> np.ndarray:
        """Series without weights that have the weighted means of `values`, and to first order their fluctuations."""
        means = self.chains.average(values)
        return means + (self.chains.weights * (values - means).T).T

    def mean(self, series: np.ndarray) -> Estimate:
        """Of a linearised series, with an Obs and the guards on its own values."""
        name = obs_name(self.ensemble.stored)
        return estimate(self.split(series), name=name, steps=self.numbers)

    def judged(
        self, result: Estimate, inherited: Iterable[Problem], spread: float, sector_step: float = 0.0
    ) -> Estimate:
        """A function of such means, with the ensemble's guards at its own error. Samples explains the last arguments.

        What control variates leave is mostly rare outliers. Its error allows for that, so they are no fault here.
        """
        own = tuple(fault for fault in result.faults if fault.kind != "rare values")
        result = replace(result, faults=own).with_faults(inherited)
        if result.obs is None or result.mean is None:
            return replace(result, faults=self.ensemble.health.faults).with_faults(result.faults)
        samples = Samples.of_function(result, self.ensemble.saved_steps, sector_step, spread)
        return self.ensemble.health.judge(result, samples)
