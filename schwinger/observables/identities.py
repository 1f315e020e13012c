"""Functions of the field with the mean zero under |exp(-S)|: Schwinger-Dyson identities, and those of flux jumps."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from schwinger.lattice.action import Action, sign_of_power
from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import unit_flux, wrap
from schwinger.linalg.trigonometry import split_phases
from schwinger.observables.derivatives import Momenta, continuous_angles

MODES = 3
JUMPS = (1, 0, -1)  # in units of uniform flux


class PairedFermions(NamedTuple):
    """For a stack of fields."""

    forces: np.ndarray
    """∂S_fermion/∂links of the fields themselves, and then of the pairs."""
    own_actions: np.ndarray
    signs: np.ndarray
    actions: np.ndarray
    """S_fermion of the pairs, as [field, each of JUMPS]."""


class Twins:
    """A field's twin has the same plaquettes, and all Polyakov loops of the opposite sign.

    The sum of their weights is an exact weight for any function of the plaquettes. Where the fermions are nearly
    periodic, det D is small and its force is large. The twin is then far from periodic and outweighs the field, so
    the pair's force has no such outliers.
    """

    def __init__(self, action: Action) -> None:
        self._action, flux = action, unit_flux(action.shape)
        self._twist = np.pi / np.reshape(action.shape, (2, 1, 1))
        self._jumps = np.array([jump * flux + twist for jump in (1, -1) for twist in (0, self._twist)])

    def __call__(self, links: np.ndarray) -> PairedFermions:
        twins = np.array([links, links + self._twist])
        actions, forces, signs = np.zeros(twins.shape[:2]), np.zeros(twins.shape), np.ones(twins.shape[:2])
        for dirac, power in self._action.sea:
            for index in np.ndindex(actions.shape):
                factor = dirac.factor(twins[index])
                actions[index] -= power * factor.log_det
                forces[index] -= power * factor.gradient()
                signs[index] *= sign_of_power(factor.sign, power)
        jumped = (links + self._jumps[:, None]).reshape(-1, *links.shape[1:])
        up, down = self._action.signed_fermion_actions(jumped)[0].reshape(2, *actions.shape)
        pairs = -np.logaddexp.reduce(-np.stack([up, actions, down], axis=-1))
        forces[1] += np.exp(pairs[:, 1] - actions[0])[:, None, None, None] * (forces[0] - forces[1])
        return PairedFermions(forces, actions[0], signs[0], pairs)


class ModeIdentities:
    """div v - v·∇S for v = G s(p), with G = 1, 1/k̂² and 1/k̂⁴. Short waves feel beta, and long ones the fermions."""

    def __init__(self, momenta: Momenta) -> None:
        self._metrics = np.array([momenta.squared > 0, momenta.inverse, momenta.inverse**2]) / np.prod(momenta.shape)
        self._metrics[..., 1:-1] *= 2  # these modes also stand for their mirror images, which `rfft2` leaves out

    def __call__(self, angles: np.ndarray, force: np.ndarray) -> np.ndarray:
        """For one field or a stack."""
        smooth, stretch = continuous_angles(angles)
        transforms = fft.rfft2(np.array([smooth, force]))
        terms = stretch.sum(axis=(-2, -1), keepdims=True) - (transforms[0] * transforms[1].conj()).real
        return np.sum(self._metrics * terms[..., None, :, :], axis=(-2, -1))


def holonomy_identities(links: np.ndarray, link_force: np.ndarray) -> np.ndarray:
    """For each field of a stack, and v = sin h along both mean Polyakov phases h. Only light fermions feel h.

    The flow shifts all links of one direction alike and leaves every plaquette as it is, so it never crosses the
    jumps that h has where a plaquette angle wraps.
    """
    phases = np.array(list(map(holonomy, links)))
    return np.sum(np.cos(phases) - np.sin(phases) * link_force.sum(axis=(2, 3)) / links.shape[2:], axis=1)


def neutral_factor(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each field of a stack, a smooth M that is 1 where Q = 0 and 0 elsewhere, and dM / d Σ s(p).

    The identity of the vector field M v is M times that of v, plus v·∇M.
    """
    twice_charge = continuous_angles(angles)[0].sum(axis=(1, 2))[:, None] / np.pi
    factor = np.exp(-(twice_charge**4))
    return factor, -4 * twice_charge**3 * factor / np.pi


def flux_jumps(angles: np.ndarray, beta: float, fermion_actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rates and charges as [field, each of JUMPS]. Unlike derivatives, jumps see the sectors' weights.

    A jump's rate is its Metropolis acceptance, and that of staying is minus their sum. By detailed balance,
    <rates·A> = 0 for any function A of the plaquettes.
    """
    shifted = wrap(angles[:, None] + 2 * np.pi / angles[0].size * np.reshape(JUMPS, (-1, 1, 1)))
    actions = fermion_actions - split_phases(shifted, beta)[0].sum(axis=(2, 3))
    up, _, down = np.exp(np.minimum(0, actions[:, 1] - actions.T))
    return np.column_stack([up, -up - down, down]), np.rint(shifted.sum(axis=(2, 3)) / (2 * np.pi))
