"""Functions of the field with the mean zero under |exp(-S)|: Schwinger-Dyson identities, and those of flux jumps."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.action import Action
from schwinger.lattice.flux import holonomy
from schwinger.lattice.gauge import unit_flux
from schwinger.linalg.trigonometry import cos_sin
from schwinger.observables.derivatives import Momenta, continuous_angles

MODES = 3
JUMPS = (1, 0, -1)


class PairedFermions(NamedTuple):
    forces: np.ndarray
    """∂S_fermion/∂links of the field itself, and of the pair."""
    own_action: float
    sign: int
    actions: np.ndarray
    """S_fermion of the pair after each of JUMPS."""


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
        actions, forces, sign = [0.0, 0.0], np.zeros((2, *links.shape)), 1
        for is_twin, field in enumerate([links, links + self._twist]):
            for dirac, power in self._action.sea:
                factor = dirac.factor(field)
                actions[is_twin] -= power * factor.log_det
                forces[is_twin] -= power * factor.gradient()
                sign *= factor.sign if power % 2 == 1 and not is_twin else 1
        jumped = self._action.signed_fermion_actions(links + self._jumps)[0]
        pairs = -np.logaddexp(*-np.array([jumped[:2], actions, jumped[2:]]).T)
        forces[1] += np.exp(pairs[1] - actions[0]) * (forces[0] - forces[1])
        return PairedFermions(forces, actions[0], sign, pairs)


class ModeIdentities:
    """div v - v·∇S for v = G s(p), with G = 1, 1/k̂² and 1/k̂⁴. Short waves feel beta, and long ones the fermions."""

    def __init__(self, momenta: Momenta) -> None:
        metrics = np.array([momenta.squared > 0, momenta.inverse, momenta.inverse**2]) / np.prod(momenta.shape)
        metrics[..., 1:-1] *= 2  # these modes also stand for their mirror images, which `rfft2` leaves out
        self._metrics = metrics.reshape(MODES, -1)

    def __call__(self, angles: np.ndarray, force: np.ndarray) -> np.ndarray:
        smooth, stretch = continuous_angles(angles)
        transforms = fft.rfft2(np.array([smooth, force])).reshape(2, -1)
        return self._metrics @ (stretch.sum() - (transforms[0] * transforms[1].conj()).real)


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


@kernel(fastmath=FAST_MATH)
def flux_jumps(angles: np.ndarray, beta: float, fermion_actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rates and charges for JUMPS, in units of uniform flux. Unlike derivatives, jumps see the sectors' weights.

    A jump's rate is its Metropolis acceptance, and that of staying is minus their sum. By detailed balance,
    <rates·A> = 0 for any function A of the plaquettes.
    """
    flat, actions, charges = angles.ravel(), fermion_actions.copy(), np.zeros(len(JUMPS))
    for index, jump in enumerate(JUMPS):
        cosines, turns = 0.0, 0.0
        for site in range(flat.size):
            angle = flat[site] + 2 * np.pi * jump / flat.size
            cosines += cos_sin(angle)[0]
            turns += angle / (2 * np.pi) - np.floor(angle / (2 * np.pi) + 0.5)
        actions[index] -= beta * cosines
        charges[index] = np.rint(turns)
    up, down = np.exp(min(0, actions[1] - actions[0])), np.exp(min(0, actions[1] - actions[2]))
    return np.array([up, -up - down, down]), charges
