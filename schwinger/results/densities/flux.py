"""The flux correlator and the boson mass, sharpened mode by mode with the identities of the stored fields.

The correlator is recorded at every step, and the identities only where a field was stored. So each stored field
carries the block of steps up to the next one, and the block's difference from the field is one more control variate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.fft import dct, idct

from schwinger.dos.controls import subtract_controls
from schwinger.dos.density import FEWEST_INDEPENDENT
from schwinger.dos.improved import REAL_GAIN, Improved
from schwinger.measurement.common_steps import summed_in_blocks
from schwinger.observables.catalogue import parse
from schwinger.observables.forms import Derived, Measured
from schwinger.results.densities.check import check_action, missing_force, wrong_action
from schwinger.results.densities.fields import FluxMeasurement
from schwinger.results.densities.rows import Rows
from schwinger.results.densities.sectors import Sectors
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.blocks import JoinedChains
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.flux_fit import boson_mass
from schwinger.statistics.gamma import SHORTEST_CHAIN


class SharpFlux:
    """In lattice units. Without `all_steps` it uses the stored fields alone."""

    def __init__(self, rows: Rows, sectors: Sectors, all_steps: bool = True) -> None:
        self._rows, self._sectors, self._ensemble = rows, sectors, rows.ensemble.viewed(units="lattice")
        self._names = self._ensemble.names(["flux_correlator"])
        plain = self._ensemble.result(self._names[0]).obs
        self.uses_all_steps = all_steps and plain is not None and rows.chains.size < plain.N

    def correlator(self, t: int) -> Estimate:
        t = min(t, self._ensemble.settings.lattice[0] - t)
        plain = self._ensemble.result(self._names[t])
        step = cast(Measured, self._ensemble.define(self._names[t])).sector_step
        return self._rows.judged(
            self._slices[t].with_faults([*plain.faults, *self._sectors.faults]), plain.series, step
        )

    def boson_mass(self, first: int | None = None, last: int | None = None) -> Estimate:
        """The mode k = 0 is Q², which no identity sharpens. So the fit leaves it out, if it has the slices for that."""
        free_constant = (last or len(self._slices) - 1) - (first or 1) >= 3
        result = boson_mass(self._slices, first, last, free_constant)
        result = result.with_faults([*self._ensemble.result("plaquette").faults, *self._sectors.faults])
        share = 0 if free_constant else cast(Derived, self._ensemble.define("boson_mass")).relative_sector_step
        return self._rows.judged(
            result, _plain_boson_mass(self._ensemble, first, last).series, share * (result.mean or 0)
        )

    @cached_property
    def _slices(self) -> list[Estimate]:
        rows = self._rows
        modes = rows.linearised(rows["powers"])
        shared, *own = np.split(self._weighted(rows["identities"]), modes.shape[1], axis=1)
        own.insert(0, np.empty((len(modes), 0)))
        if self._sectors.jumps_are_sound:
            shared = np.hstack([shared, self._weighted(rows["flows"][:, 1::2])])
        if self.uses_all_steps:
            saved, modes = modes, dct(self._on_blocks(self._names), type=1, axis=1)
            # The modes depend on Q, which is also known at every step.
            charges = rows.linearised(np.hstack([rows["charge"] ** 2, rows["charge"] == 0]))
            shared = np.hstack([shared, charges - self._on_blocks(["charge_squared", "charge_histogram(0)"])])
            own = list(map(np.column_stack, zip(own, (saved - modes).T, strict=True)))
        chains = JoinedChains(rows.chains.lengths)
        sharp = [
            _sharpened(mode, [controls, shared], chains, outlier)
            for mode, controls, outlier in zip(modes.T, own, self._outliers(), strict=True)
        ]
        return list(map(rows.mean, idct(sharp, type=1, axis=0)))

    def _outliers(self) -> list[float]:
        """For each mode, what the controls would leave of a field just rarer than any that was stored.

        For k = 0 it has one more unit of charge. For the others it has the largest plaquette angle p that a run of this
        size expects, which leaves (p - sin p)² / V.
        """
        action, charge = self._rows.measurement.action, np.abs(self._rows["charge"]).max()
        angle = np.arccos(max(-1, 1 - np.log(self._rows.chains.size * action.volume) / max(action.beta, 1)))
        others = [(angle - np.sin(angle)) ** 2 / action.volume] * (action.shape[0] // 2)
        return [4 * np.pi**2 * (2 * charge + 1) / action.volume, *others]

    def _weighted(self, identities: np.ndarray) -> np.ndarray:
        return (self._rows.chains.weights * self._rows.signs)[:, None] * identities

    def _on_blocks(self, names: Sequence[str]) -> np.ndarray:
        """As `Rows.linearised`, for means over all steps: the fluctuations of each block of steps are summed."""
        steps, results = self._ensemble.pipeline.steps, map(self._ensemble.result, names)
        return np.transpose([(each.mean or 0) + np.concatenate(summed_in_blocks(each.obs, steps)) for each in results])


def _sharpened(mode: np.ndarray, controls: list[np.ndarray], chains: JoinedChains, outlier: float) -> np.ndarray:
    """The fluctuations are widened, so that an Obs includes the coefficients' noise and one unseen outlier."""
    plain = chains.mean(mode)
    if not (plain.error and plain.tau_int) or chains.size < 2 * plain.tau_int * FEWEST_INDEPENDENT:
        return mode
    samples, _, refits = subtract_controls(mode, controls, chains, plain.tau_int)
    sharp = chains.mean(samples, plain.tau_int)
    if not sharp.error:
        return mode
    error = math.hypot(sharp.error, np.linalg.norm(refits), outlier * 2 * plain.tau_int / chains.size)
    return sharp.mean + (samples - sharp.mean) * error / sharp.error if error < REAL_GAIN * plain.error else mode


def _sharper(sharp: Estimate, plain: Estimate) -> Estimate:
    is_better = sharp.error is not None and (plain.error is None or sharp.error < plain.error)
    return sharp if is_better else plain


def improved_flux(rows: Rows, names: Sequence[str]) -> dict[str, Improved]:
    """In the ensemble's units. `plain` uses all steps, `dos` the stored fields alone, and `best` both."""
    ensemble, sectors, results = rows.ensemble, Sectors(rows), {}
    combined = SharpFlux(rows, sectors)
    alone = SharpFlux(rows, sectors, all_steps=False) if combined.uses_all_steps else combined
    for name in names:
        (family, arguments), plain = parse(name), ensemble.result(name)
        dos, best = Estimate(None), plain
        if _has_errors(ensemble):
            sharpen = SharpFlux.boson_mass if family.name == "boson_mass" else SharpFlux.correlator
            found = {flux: sharpen(flux, *arguments) for flux in {alone, combined}}
            dos, best = (found[flux].scaled(ensemble.point.unit**-family.dimension) for flux in (alone, combined))
            best = _sharper(best, plain.with_faults(sectors.faults))
        results[name] = Improved(
            replace(plain, faults=()), replace(dos, faults=()), best, best.faults, None, rows.chains, {}
        )
    return results


def sharp_boson_mass(ensemble: Ensemble, first: int | None = None, last: int | None = None) -> Estimate:
    """In lattice units. It is the plain estimate where that is better."""
    plain = _plain_boson_mass(ensemble, first, last)
    if missing_force(ensemble.settings) or ensemble.view.at or not _has_errors(ensemble):
        return plain
    rows = Rows(ensemble, FluxMeasurement(ensemble.settings.action))
    if not (check := check_action(rows)).passed:
        return plain.with_faults([wrong_action(check, ensemble)])
    return _sharper(SharpFlux(rows, Sectors(rows)).boson_mass(first, last), plain)


def _plain_boson_mass(ensemble: Ensemble, first: int | None, last: int | None) -> Estimate:
    window = ",".join(str(end) for end in (first or (last and 1), last) if end)
    return ensemble.viewed(units="lattice", plain=True).result(f"boson_mass({window})" if window else "boson_mass")


def _has_errors(ensemble: Ensemble) -> bool:
    return max(map(len, ensemble.saved_steps), default=0) >= SHORTEST_CHAIN
