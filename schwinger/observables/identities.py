"""Functions of the field whose mean is zero under the action, and which belong to no one loop."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from schwinger.lattice.determinant import log_det
from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import unit_flux, wrap
from schwinger.lattice.propagator import log_det_with_derivatives
from schwinger.observables.derivatives import Momenta, continuous_angles

MODES = 3
JUMPS = np.array([1, 0, -1])


class FermionForces(NamedTuple):
    """Both are derivatives with respect to the links."""

    own: np.ndarray
    """Of -f log det D."""
    paired: np.ndarray
    paired_action: float


class PairedFermions:
    """The fermions' weight summed over a field and its twin, whose Polyakov loops all have the opposite sign.

    Twins share every plaquette, so this sum is an exact weight for any function of the plaquettes. Near the holonomy
    at which the fermions are periodic, det D is small and its force is wild. The twin of such a field is far from
    there and outweighs it, which takes the heavy tails out of every force and jump.
    """

    def __init__(self, shape: tuple[int, int], mass: float, staggered_fields: float) -> None:
        self.mass, self.staggered_fields = mass, staggered_fields
        self._twists = (0.0, np.pi / np.reshape(shape, (2, 1, 1)))
        self._flux = unit_flux(shape)

    def forces(self, links: np.ndarray) -> FermionForces:
        if not self.staggered_fields:
            return FermionForces(np.zeros_like(links), np.zeros_like(links), 0.0)
        own, twin = (log_det_with_derivatives(links + twist, self.mass) for twist in self._twists)
        power = self.staggered_fields
        action = -np.logaddexp(power * own.value, power * twin.value)
        gradient = np.sum([np.exp(power * each.value + action) * each.gradient for each in (own, twin)], axis=0)
        return FermionForces(-power * own.gradient, -power * gradient, action)

    def action(self, links: np.ndarray, added_flux: int = 0) -> float:
        if not self.staggered_fields:
            return 0.0
        links = links + added_flux * self._flux
        own, twin = (self.staggered_fields * log_det(links + twist, self.mass) for twist in self._twists)
        return -np.logaddexp(own, twin)


class ModeIdentities:
    """div v - v·∇S for v = G s(p), with G = 1, 1/k̂² and 1/k̂⁴. Short waves feel beta, and long ones the fermions."""

    def __init__(self, momenta: Momenta) -> None:
        self._to_sites = momenta.to_sites
        self._metrics = np.array([momenta.squared > 0, momenta.inverse, momenta.inverse**2])
        self._diagonals = momenta.to_sites(self._metrics)[:, 0, 0]

    def __call__(self, angles: np.ndarray, force: np.ndarray) -> np.ndarray:
        smooth, stretch = continuous_angles(angles)
        fields = self._to_sites(self._metrics * fft.rfft2(smooth))
        return self._diagonals * stretch.sum() - fields.reshape(MODES, -1) @ force.ravel()


def holonomy_identity(links: np.ndarray, link_force: np.ndarray) -> float:
    """For v = sin h along both mean Polyakov phases h. Only the fermions feel h, and the less the heavier they are.

    The flow shifts all links of one direction alike and leaves every plaquette as it is, so it never crosses the
    jumps that h has where a plaquette angle wraps.
    """
    phases = holonomy(links)
    return float(np.sum(np.cos(phases) - np.sin(phases) * link_force.sum(axis=(1, 2)) / links.shape[1:]))


def neutral_factor(angles: np.ndarray) -> tuple[float, float]:
    """A smooth M that is 1 where Q = 0 and 0 elsewhere, and dM / d Σ s(p).

    The identity of the vector field M v is M times that of v, plus v·∇M.
    """
    twice_charge = continuous_angles(angles)[0].sum() / np.pi
    factor = np.exp(-(twice_charge**4))
    return factor, -4 * twice_charge**3 * factor / np.pi


class FluxJumps(NamedTuple):
    """Adding a unit of uniform flux, staying, and removing one. Unlike derivatives, jumps see the sectors' weights."""

    rates: np.ndarray
    """Metropolis' acceptance of each jump, and minus their sum for staying. By detailed balance <rates·A> = 0."""
    charges: np.ndarray


def flux_jumps(angles: np.ndarray, beta: float, fermion_actions: np.ndarray) -> FluxJumps:
    """`fermion_actions` are those after each of JUMPS."""
    shifted = wrap(angles + 2 * np.pi / angles.size * JUMPS[:, None, None])
    actions = fermion_actions - beta * np.cos(shifted).sum(axis=(1, 2))
    up, _, down = np.exp(np.minimum(0, actions[1] - actions))
    return FluxJumps(np.array([up, -up - down, down]), np.rint(shifted.sum(axis=(1, 2)) / (2 * np.pi)))
