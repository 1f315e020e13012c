"""All that is measured on one field."""

from dataclasses import dataclass

import numpy as np

from schwinger.dos import Derivatives
from schwinger.su3.coulomb import coulomb_rotations, in_another_gauge, rotate_force, transform
from schwinger.su3.field import plaquette
from schwinger.su3.flow import wilson_flow
from schwinger.su3.lines import WilsonLines


@dataclass(frozen=True)
class Measurement:
    """Called with a field and its force, both in any one gauge, it gives an array [name, r, τ - 1]."""

    squares: tuple[int, ...]
    max_tau: int
    with_derivatives: bool
    flow_time: float
    tolerance: float

    @property
    def names(self) -> list[str]:
        derivatives = Derivatives._fields if self.with_derivatives else ()
        return ["plaquette", "value", *derivatives, *(["flowed"] if self.flow_time else [])]

    def __call__(self, links: np.ndarray, force: np.ndarray | None) -> np.ndarray:
        rotations = coulomb_rotations(links, self.tolerance, afresh=in_another_gauge(links))
        rows = self._unflowed(links, force, rotations)
        if self.flow_time:
            # The flow commutes with the rotation, and leaves the fixed field close to Coulomb gauge.
            flowed = wilson_flow(np.stack([transform(links, rotations, mu) for mu in range(4)]), self.flow_time)
            rows.append(self._lines(flowed, coulomb_rotations(flowed, self.tolerance)).correlator())
        return np.stack([np.full_like(rows[0], plaquette(links)), *rows])

    def _lines(self, links: np.ndarray, rotations: np.ndarray) -> WilsonLines:
        return WilsonLines(transform(links, rotations, 0), self.squares, self.max_tau)

    def _unflowed(self, links: np.ndarray, force: np.ndarray | None, rotations: np.ndarray) -> list[np.ndarray]:
        lines = self._lines(links, rotations)
        if force is None or not self.with_derivatives:
            return [lines.correlator()]
        value, derivatives = lines.derivatives(rotate_force(force, rotations))
        return [value, *derivatives]
