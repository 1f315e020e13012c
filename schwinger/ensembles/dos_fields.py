"""All that `dos` needs from one field, as one row of numbers that the store can cache."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from schwinger.ensembles.settings import Settings
from schwinger.lattice.derivatives import METRICS, LoopDerivatives, Momenta
from schwinger.lattice.gauge import plaquette_angles
from schwinger.lattice.identities import holonomy_identities, jump_rates, mode_identities
from schwinger.lattice.propagator import log_det_with_derivatives

Loop = tuple[int, int]
MODES, HOLONOMIES = 3, 18


class Columns(NamedTuple):
    """Where each kind of number stands in a row."""

    deficits: slice
    """1 - W of each loop, which keeps its precision in float32 when W is near one."""
    slopes: dict[str, slice]
    charge: int
    checked: slice
    """The identities of the action check. Those of `FieldMeasurement.probes` come first."""
    local: slice
    """All identities from derivatives."""
    jumps: slice
    """The identities from flux jumps: that of Q², then those of the loops."""
    with_jumps: slice


class FieldMeasurement:
    """A function of the links for `map_fields`, with its cache's `key`."""

    def __init__(self, settings: Settings, loops: Sequence[Loop]) -> None:
        self.beta, self.mass, self.staggered_fields = settings.beta, settings.mass, settings.staggered_fields
        self.loops = list(loops)
        self.key = f"dos({self.beta!r}, {self.mass!r}, {self.staggered_fields!r}, {self.loops})"
        self._momenta = Momenta(settings.lattice, self.beta, self.mass, self.staggered_fields)
        self._derivatives = LoopDerivatives(self._momenta, self.loops)
        self._flux_steps = 2 * np.pi * np.prod(self.loops, axis=1) / np.prod(settings.lattice)

        count, holonomies = len(self.loops), HOLONOMIES if self.staggered_fields else 0
        first = (1 + len(METRICS)) * count + 1
        last = first + MODES + holonomies + (len(METRICS) + LoopDerivatives.CONTROLS) * count
        self.columns = Columns(
            deficits=slice(count),
            slopes={metric: slice(k * count, (k + 1) * count) for k, metric in enumerate(METRICS, 1)},
            charge=first - 1,
            checked=slice(first, first + MODES + bool(holonomies) + count),
            local=slice(first, last),
            jumps=slice(last, None),
            with_jumps=slice(first, None),
        )

    def __call__(self, links: np.ndarray) -> np.ndarray:
        angles, log_det, link_force = plaquette_angles(links), 0.0, np.zeros_like(links)
        if self.staggered_fields:
            log_det, gradient, _ = log_det_with_derivatives(links, self.mass)
            link_force = -self.staggered_fields * gradient
        force = self.beta * np.sin(angles) + self._momenta.plaquette_force(link_force)
        loops = self._derivatives(angles, force)
        holonomies = holonomy_identities(links, link_force).ravel() if self.staggered_fields else np.empty(0)

        # A unit of flux turns every flux of a loop by the same step, one way or the other.
        (up, down), charge_changes = jump_rates(links, self.beta, self.mass, self.staggered_fields, log_det)
        steps = self._flux_steps
        loop_jumps = (up + down) * (np.cos(steps) - 1) * loops.cosines - (up - down) * np.sin(steps) * loops.sines

        parts = [
            1 - loops.cosines,
            loops.slopes.T.ravel(),
            [np.rint(angles.sum() / (2 * np.pi))],
            self._probes(angles, force, holonomies),
            loops.identities.T.ravel(),
            holonomies[1:],
            loops.controls.ravel(),
            [charge_changes @ [up, down]],
            loop_jumps,
        ]
        return np.concatenate(parts).astype(np.float32)

    def probes(self, links: np.ndarray, beta: float, link_force: np.ndarray) -> np.ndarray:
        """The checked identities that need no loops, under another beta and fermion force."""
        angles = plaquette_angles(links)
        force = beta * np.sin(angles) + self._momenta.plaquette_force(link_force)
        holonomies = holonomy_identities(links, link_force).ravel() if self.staggered_fields else np.empty(0)
        return self._probes(angles, force, holonomies)

    def _probes(self, angles: np.ndarray, force: np.ndarray, holonomies: np.ndarray) -> np.ndarray:
        """The two lowest holonomy identities, one for each direction, are checked as one."""
        return np.append(mode_identities(self._momenta, angles, force), holonomies[:2].sum() if holonomies.size else [])
