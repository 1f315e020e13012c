"""Which control variates suit the way that the chains visited the topological sectors."""

from collections.abc import Sequence

import numpy as np

from schwinger.dos import action_check
from schwinger.ensembles.densities.fields import FieldMeasurement, Loop
from schwinger.statistics import guards
from schwinger.statistics.problems import Problem

RARE_SHARE = 0.1


class Sectors:
    """`controls` holds a table for each chain. Where Q ≠ 0 is `rare`, no regression could learn how to treat it."""

    def __init__(self, measurement: FieldMeasurement, tables: Sequence[np.ndarray], weights: Sequence[np.ndarray]):
        self._measurement, self._tables, self._weights = measurement, tables, np.concatenate(weights)
        columns, charges = measurement.columns, measurement.column(tables, "charge")
        self._inflow = measurement.column(tables, "charged_jumps")

        self.faults = []
        sampled = guards.count_changes(charges) >= 2 * guards.FEWEST_STAYS
        if sampled and not (check := action_check([chain[:, None] for chain in self._inflow], weights)).passed:
            seen = f"the topological sectors do not have the weights that the action gives (p = {check.p_value:.0e})"
            self.faults.append(Problem("wrong sectors", seen, "check the mass, or raise steps if Q moves slowly"))
        # Jumps find the fields with Q ≠ 0 even if the chains never went there.
        share = self._average([charge != 0 for charge in charges]) + max(0, self._average(self._inflow))
        self.rare = share < RARE_SHARE and not self.faults

        if self.rare:
            controls = columns["neutral"]
        else:
            last = "jumps" if sampled and not self.faults else "identities"
            controls = slice(columns["probes"].start, columns[last].stop)
        self.controls = [table[:, controls] for table in tables]

    def offsets(self, loop: Loop) -> list[np.ndarray] | None:
        """The jump identity of [Q ≠ 0] (W - <W>), if such fields are rare.

        Added to W, it takes out the few fields with Q ≠ 0, whose small eigenvalues make their forces noisy, and in
        their place puts every field's neighbours in those sectors, each with its small weight.
        """
        if not self.rare:
            return None
        values = self._measurement.values(self._tables, loop)
        inflow = self._measurement.column(self._tables, "charged_jumps", 1 + self._measurement.loops.index(loop))
        mean = (self._average(values) + self._average(inflow)) / (1 + self._average(self._inflow))
        return [of_loop - mean * of_one for of_loop, of_one in zip(inflow, self._inflow, strict=True)]

    def _average(self, chains: Sequence[np.ndarray]) -> float:
        return float(np.average(np.concatenate(chains), weights=self._weights))
