"""All that `dos` needs from one field, as one row of numbers that the store can cache."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from schwinger.determinants.estimator import Exact
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import generator_of, plaquette_angles
from schwinger.linalg.trigonometry import split_phases
from schwinger.observables.derivatives import METRICS, VECTOR_FIELDS, LoopDerivatives, Momenta
from schwinger.observables.flux_modes import MODE_FIELDS, FluxModes
from schwinger.observables.identities import (
    JUMPS,
    MODES,
    ModeIdentities,
    PairedFermions,
    Twins,
    flux_jumps,
    holonomy_identities,
    neutral_factor,
)
from schwinger.sampling.jumps import LUMP_SCALES, FluxJump
from schwinger.sampling.step import Target

SITES_AT_ONCE = 2**13  # of all the fields that go through each stage together, to save calls on small lattices

Loop = tuple[int, int]
Parts = dict[str, np.ndarray]


class FieldMeasurement(ABC):
    """A function of the links for `map_fields`, with its cache's `key`. `columns` says where each part of a row is.

    charge, sign  Q, and the sign of the fermions' weight
    flows         the expected change of [Q ≠ 0] and of Q² in uniform jumps, and then in one jump by a lump of flux
    probes        identities that belong to no observable, for the action check
    """

    dtype: type = np.float64

    def __init__(self, action: Action, sizes: Mapping[str, int], key: str) -> None:
        self.action, self._momenta, self._twins = action, Momenta(action.shape), Twins(action)
        self._modes = ModeIdentities(self._momenta)
        self._lumps = FluxJump(Target(action, Exact(action)), action.fermions[0].dirac.gap)
        sizes = {"charge": 1, "sign": 1, "flows": 4, "probes": MODES + (not action.is_quenched), **sizes}
        ends = accumulate(sizes.values())
        self.columns = {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}
        self.checked = self.columns["probes"]
        self.key = f"dos({action}, {key})"

    def __call__(self, links: np.ndarray) -> np.ndarray:
        return self.on_stack(links[None])[0]

    def on_stack(self, fields: np.ndarray) -> np.ndarray:
        """A row for each field. Its bits do not depend on the other fields."""
        count = max(1, SITES_AT_ONCE // self.action.volume)
        return np.concatenate([self._rows(fields[start : start + count]) for start in range(0, len(fields), count)])

    def _rows(self, links: np.ndarray) -> np.ndarray:
        angles, fermions = np.array(list(map(plaquette_angles, links))), self._twins(links)
        forces = split_phases(angles, self.action.beta)[1] + self._momenta.plaquette_force(fermions.forces)
        rates, charges = flux_jumps(angles, self.action.beta, fermions.actions)
        parts = {
            "charge": charges[:, 1],
            "sign": fermions.signs,
            "flows": np.hstack([_flows(rates, charges), self._lump_flows(links, angles, charges[:, 1], fermions)]),
            "probes": self._probes(links, angles, forces[0], fermions.forces[0]),
            **self._parts(angles, forces[1], rates, charges),
        }
        return np.hstack([parts[name].reshape(len(links), -1) for name in self.columns], dtype=self.dtype)

    @abstractmethod
    def _parts(self, angles: np.ndarray, force: np.ndarray, rates: np.ndarray, charges: np.ndarray) -> Parts:
        """From the pair of twins' ∂S/∂p, and from `flux_jumps`. The first axis of every array counts fields."""

    def probes(self, links: np.ndarray, beta: float, fermion_force: np.ndarray) -> np.ndarray:
        """That part of the rows of a stack of fields, for any beta and fermion force."""
        angles = np.array(list(map(plaquette_angles, links)))
        force = beta * np.sin(angles) + self._momenta.plaquette_force(fermion_force)
        return self._probes(links, angles, force, fermion_force)

    def _probes(self, links: np.ndarray, angles: np.ndarray, force: np.ndarray, link_force: np.ndarray) -> np.ndarray:
        modes = self._modes(angles, force)
        return modes if self.action.is_quenched else np.column_stack([modes, holonomy_identities(links, link_force)])

    def _lump_flows(
        self, links: np.ndarray, angles: np.ndarray, charges: np.ndarray, own: PairedFermions
    ) -> np.ndarray:
        """The field seeds the offer, so that it always gives the same row."""
        rngs = list(map(generator_of, angles))
        kinds = [1 + int(rng.random() * (len(LUMP_SCALES) - 1)) for rng in rngs]
        jumped, new_charges, changes = map(np.array, zip(*map(self._lumps.propose, links, kinds, rngs), strict=True))
        rates = np.exp(np.minimum(0, own.own_actions - self.action.signed_fermion_actions(jumped)[0] - changes))
        return _flows(np.column_stack([rates, -rates]), np.column_stack([new_charges, charges]))


def _flows(rates: np.ndarray, charges: np.ndarray) -> np.ndarray:
    return np.sum(rates * np.array([charges != 0, charges**2]), axis=2).T


class LoopMeasurement(FieldMeasurement):
    """The further parts of a row:

    identities        those of the loops, starting with Tr(G H) - v·∇S in the action's metric
    neutral           the same for vector fields that vanish where Q ≠ 0
    jumps             the expected change of each loop W in uniform jumps
    charged_jumps     and that of [Q ≠ 0] W
    loops, roundings  W, and what float32 leaves of it
    action, links     the loops' slopes in each metric
    """

    dtype = np.float32

    def __init__(self, action: Action, loops: Sequence[Loop]) -> None:
        self.loops, count = list(loops), len(loops)
        sizes = dict.fromkeys(("identities", "neutral"), VECTOR_FIELDS * count)
        sizes |= dict.fromkeys(("jumps", "charged_jumps", "loops", "roundings", *METRICS), count)
        super().__init__(action, sizes, str(self.loops))
        self.checked = slice(self.checked.start, self.checked.stop + count)
        self._derivatives = LoopDerivatives(action, self.loops)
        # A unit of flux turns all the fluxes of a loop by the same angle.
        self._turns = np.exp(2j * np.pi * np.outer(JUMPS, np.prod(self.loops, axis=1)) / action.volume)

    def _parts(self, angles: np.ndarray, force: np.ndarray, rates: np.ndarray, charges: np.ndarray) -> Parts:
        loops, (factor, factor_slope) = self._derivatives(angles, force), neutral_factor(angles)
        turned = rates[:, :, None] * (self._turns * (loops.cosines + 1j * loops.sines)[:, None]).real
        return {
            "identities": loops.identities.swapaxes(0, 1),
            "neutral": (factor * loops.identities + factor_slope * loops.drifts).swapaxes(0, 1),
            "jumps": turned.sum(axis=1),
            "charged_jumps": np.sum((charges != 0)[:, :, None] * turned, axis=1),
            "loops": loops.cosines,
            "roundings": loops.cosines - loops.cosines.astype(np.float32),
            **dict(zip(METRICS, loops.slopes, strict=True)),
        }


class FluxMeasurement(FieldMeasurement):
    """The further parts of a row are the `powers` and `identities` of FluxModes."""

    def __init__(self, action: Action) -> None:
        count = action.shape[0] // 2 + 1
        super().__init__(action, {"powers": count, "identities": MODE_FIELDS * count}, "flux")
        self._flux_modes = FluxModes(action)

    def _parts(self, angles: np.ndarray, force: np.ndarray, rates: np.ndarray, charges: np.ndarray) -> Parts:
        powers, identities = zip(*map(self._flux_modes, angles, force), strict=True)
        return {"powers": np.array(powers), "identities": np.array(identities)}
