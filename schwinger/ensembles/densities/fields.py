"""All that `dos` needs from one field, as one row of numbers that the store can cache."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from schwinger.lattice.action import Action
from schwinger.lattice.gauge import plaquette_angles, unit_flux
from schwinger.observables.derivatives import METRICS, WAVES, LoopDerivatives, Momenta
from schwinger.observables.identities import (
    JUMPS,
    MODES,
    ModeIdentities,
    flux_jumps,
    holonomy_identity,
    neutral_factor,
    paired_action,
    paired_forces,
)

Loop = tuple[int, int]


class FieldMeasurement:
    """A function of the links for `map_fields`, with its cache's `key`. `columns` says where each part of a row is.

    loops, roundings  W of each loop, and what float32 leaves of it
    action, links     the loops' slopes in each metric
    charge            Q
    probes            identities that belong to no loop, for the action check
    identities        those of the loops, starting with Tr(G H) - v·∇S in the action's metric
    neutral           the same for vector fields that vanish where Q ≠ 0
    charged_jumps     identities from flux jumps, of A = [Q ≠ 0] and then of A = [Q ≠ 0] W for each loop
    jumps             and of A = Q² and A = W
    """

    def __init__(self, action: Action, loops: Sequence[Loop]) -> None:
        self.action, self.loops = action, list(loops)
        self._momenta, self._flux = Momenta(action.shape), unit_flux(action.shape)
        self._derivatives = LoopDerivatives(action, self.loops)
        self._modes = ModeIdentities(self._momenta)
        # A unit of flux turns all the fluxes of a loop by the same angle.
        self._turns = np.exp(2j * np.pi * np.outer(JUMPS, np.prod(self.loops, axis=1)) / action.volume)

        count = len(self.loops)
        sizes = {
            **dict.fromkeys(("loops", "roundings", *METRICS), count),
            "charge": 1,
            "probes": MODES + (not action.is_quenched),
            **dict.fromkeys(("identities", "neutral"), (len(METRICS) + WAVES) * count),
            **dict.fromkeys(("charged_jumps", "jumps"), 1 + count),
        }
        ends = accumulate(sizes.values())
        self.columns = {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}
        self.key = f"dos({action}, {self.loops}, {sizes})"

    def __call__(self, links: np.ndarray) -> np.ndarray:
        angles, (fermion_forces, pair) = plaquette_angles(links), paired_forces(self.action, links)
        force = self.action.beta * np.sin(angles) + self._momenta.plaquette_force(fermion_forces[1])
        loops = self._derivatives(angles, force)
        factor, factor_slope = neutral_factor(angles)
        actions = [paired_action(self.action, links + jump * self._flux) if jump else pair for jump in JUMPS]
        rates, charges = flux_jumps(angles, self.action.beta, np.array(actions))
        turned = (self._turns * (loops.cosines + 1j * loops.sines)).real

        parts = {
            "loops": loops.cosines,
            "roundings": loops.cosines - loops.cosines.astype(np.float32),
            **dict(zip(METRICS, loops.slopes, strict=True)),
            "charge": charges[1:2],
            "probes": self.probes(links, self.action.beta, fermion_forces[0]),
            "identities": loops.identities.ravel(),
            "neutral": (factor * loops.identities + factor_slope * loops.drifts).ravel(),
            "charged_jumps": np.append(rates @ (charges != 0), (rates * (charges != 0)) @ turned),
            "jumps": np.append(rates @ charges**2, rates @ turned),
        }
        return np.concatenate([parts[name] for name in self.columns], dtype=np.float32)

    def column(self, tables: Sequence[np.ndarray], part: str, index: int = 0) -> list[np.ndarray]:
        """For each chain's table of rows, the series of one number."""
        return [table[:, self.columns[part].start + index].astype(np.float64) for table in tables]

    def values(self, tables: Sequence[np.ndarray], loop: Loop) -> list[np.ndarray]:
        return list(
            map(np.add, *(self.column(tables, part, self.loops.index(loop)) for part in ("loops", "roundings")))
        )

    def probes(self, links: np.ndarray, beta: float, fermion_force: np.ndarray) -> np.ndarray:
        """The checked identities that need no loops, for any beta and fermion force."""
        angles = plaquette_angles(links)
        modes = self._modes(angles, beta * np.sin(angles) + self._momenta.plaquette_force(fermion_force))
        return modes if self.action.is_quenched else np.append(modes, holonomy_identity(links, fermion_force))
