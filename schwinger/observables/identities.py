"""Schwinger-Dyson identities, which have the mean zero under the action, other than those of the Wilson loops."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from schwinger.lattice.action import Action
from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import wrap
from schwinger.observables.derivatives import Momenta, continuous_angles

MODES = 3
JUMPS = np.array([1, 0, -1])


def twins(links: np.ndarray) -> np.ndarray:
    """The field, and its twin with the same plaquettes and all Polyakov loops of the opposite sign.

    The sum of their weights is an exact weight for any function of the plaquettes. Where the fermions are nearly
    periodic, det D is small and its force is large. The twin is then far from periodic and outweighs the field, so
    the pair's force has no such outliers.
    """
    return np.array([links, links + np.pi / np.reshape(links.shape[1:], (2, 1, 1))])


def paired_forces(action: Action, links: np.ndarray) -> tuple[np.ndarray, float]:
    """∂S_fermion/∂links of the field itself and of the pair of twins, and S_fermion of the pair."""
    log_weights, forces = np.zeros(2), np.zeros((2, *links.shape))
    for index, field in enumerate(twins(links)):
        for dirac, power in action.sea:
            factor = dirac.factor(field)
            log_weights[index] += power * factor.log_det
            forces[index] -= power * factor.gradient()
    total = np.logaddexp(*log_weights)
    forces[1] += np.exp(log_weights[0] - total) * (forces[0] - forces[1])
    return forces, -total


def paired_action(action: Action, links: np.ndarray) -> float:
    return -np.logaddexp(*-action.signed_fermion_actions(twins(links))[0])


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
