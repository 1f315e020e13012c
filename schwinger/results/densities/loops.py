"""The three estimates of Wilson loops and of the effective potential."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from schwinger.dos import Improved, derive, improve
from schwinger.results.densities.fields import Loop, LoopMeasurement
from schwinger.results.densities.rows import Rows
from schwinger.results.densities.sectors import Sectors
from schwinger.statistics.estimate import Estimate, log_ratio
from schwinger.statistics.gamma import systematic_error


class SharpLoops:
    def __init__(self, rows: Rows, metric: str) -> None:
        measurement = cast(LoopMeasurement, rows.measurement)
        self._rows, self._loops, self._metric, self._sectors = rows, measurement.loops, metric, Sectors(rows)
        parts = ["neutral"] if self._sectors.rare else ["probes", "identities", "neutral"]
        if self._sectors.jumps_are_sound and not self._sectors.rare:
            parts += ["flows", "jumps", "charged_jumps"]
        self._controls = rows.split(np.hstack([rows[part] for part in parts]))
        self.loop: Callable[[Loop], Improved] = cache(self._loop)

    def potential(self, r: int, t: int) -> Improved:
        unit = self._rows.ensemble.point.unit
        return self._judged(derive(lambda *means: log_ratio(*means) / unit, self.loop((r, t)), self.loop((r, t + 1))))

    def estimate(self, loop: Loop) -> Estimate:
        """The best estimate, with an Obs. What its error allows for beyond the samples' noise is a systematic part."""
        improved = self.loop(loop)
        result = self._rows.mean(self._rows.linearised(improved.series["best"].samples)).with_faults(improved.faults)
        if result.obs is None or not (result.error and improved.best.error):
            return result
        more = math.sqrt(max(0.0, improved.best.error**2 - result.error**2))
        obs = result.obs + systematic_error(more, "controls", result.obs)
        tau_int = improved.plain.tau_int
        return replace(result, error=math.hypot(result.error, more), tau_int=tau_int, obs=obs)

    def _loop(self, loop: Loop) -> Improved:
        rows, index = self._rows, self._loops.index(loop)
        values = rows["loops"][:, index].astype(np.float64) + rows["roundings"][:, index]
        # A slope is 0/0 only on a field of measure zero, such as a cold start.
        slopes = np.nan_to_num(rows[self._metric][:, index], posinf=0, neginf=0)
        # With any offsets, the error allows for one rare field that the run has not met.
        offsets = rows.split(self._offsets(values, index) if self._sectors.rare else np.zeros(len(values)))
        weights, signs = rows.split(rows.chains.weights), rows.split(rows.signs)
        result = improve(rows.split(values), rows.split(slopes), self._controls, weights, offsets, signs)
        plain = rows.ensemble.pipeline.judge(rows.mean(rows.linearised(values)))
        return self._judged(result.inheriting([*rows.ensemble.result("plaquette").faults, *plain.faults]))

    def _offsets(self, values: np.ndarray, index: int) -> np.ndarray:
        """The jump identity of [Q ≠ 0] (W - <W>).

        Added to W, it takes out the few fields with Q ≠ 0, whose small eigenvalues make their forces noisy, and in
        their place puts every field's neighbours in those sectors, each with its small weight.
        """
        of_loop, of_one = self._rows["charged_jumps"][:, index], self._rows["flows"][:, 0]
        average = self._rows.unsigned.average
        return of_loop - (average(values) + average(of_loop)) / (1 + average(of_one)) * of_one

    def _judged(self, result: Improved) -> Improved:
        if not result.series:
            return result
        rows, error = self._rows, result.best.error
        best = replace(rows.mean(rows.linearised(result.series["best"].samples)), error=error)
        unsharpened = rows.linearised(result.series["plain"].samples)
        best = best.with_faults(self._sectors.faults_at(error, unsharpened.std()))
        best = rows.judged(best, rows.series(unsharpened))
        plain = replace(result.plain, tau_int=result.plain.tau_int and result.plain.tau_int * rows.spacing)
        return replace(result, plain=plain).inheriting(best.faults)
