"""Molecular dynamics in which every mode of the gauge field swings at about the same rate."""

from collections.abc import Callable
from math import ceil, pi

import numpy as np
from scipy import fft

from schwinger.lattice.action import Action
from schwinger.lattice.flux import squared_momenta
from schwinger.lattice.gauge import curl, curl_adjoint, gauge_force

# Keeps the plaquettes' speed near one turn per trajectory as beta goes to zero.
BETA_OFFSET = 0.25
# A quarter period takes a harmonic mode to an independent point. The spread keeps any mode from resonating.
LENGTHS = (0.75 * pi / 2, 1.25 * pi / 2)
# Omelyan, Mryglod and Folk's second-order minimum-norm step drifts by λ, 1 - 2λ and λ, with half a kick between.
LAMBDA = 0.1931833275037836


class Dynamics:
    """Fourier acceleration: the mode k of the links has the mass k̂² (beta + ¼ + K(k)).

    That is the action's curvature, with K the vacuum polarisation of fermions of the effective `mass`. A `stiffness`
    that is the same for all modes adds to it. Pure gauge directions have infinite mass and never move.
    """

    largest_step_size = LENGTHS[0]

    def __init__(self, action: Action, mass: float, stiffness: float = 0.0) -> None:
        self._action = action
        k_squared = squared_momenta(action.shape)[:, : action.shape[1] // 2 + 1]  # as `rfft2` lays them out
        k_squared[0, 0] = k_squared.min()  # constant links borrow the slowest wave's mass
        masses = k_squared * (action.beta + BETA_OFFSET + action.screening(k_squared, mass)) + stiffness
        self._constant_mass = masses[0, 0]
        self._mobility, self._spread = 1 / (masses * k_squared), np.sqrt(masses / k_squared)

    def draw_momenta(self, rng: np.random.Generator) -> np.ndarray:
        constant = rng.normal(scale=np.sqrt(self._constant_mass / self._action.volume), size=(2, 1, 1))
        return self._filtered(rng.normal(size=self._action.shape), self._spread) + constant

    def velocities(self, momenta: np.ndarray) -> np.ndarray:
        constant = momenta.sum(axis=(1, 2), keepdims=True) / (self._constant_mass * self._action.volume)
        return self._filtered(curl(momenta), self._mobility) + constant

    def kinetic_energy(self, momenta: np.ndarray) -> float:
        return float(np.sum(momenta * self.velocities(momenta))) / 2

    def steps(self, length: float, step_size: float) -> int:
        return ceil(length / step_size)

    def integrate(
        self,
        links: np.ndarray,
        momenta: np.ndarray,
        fermion_gradient: Callable[[np.ndarray], np.ndarray],
        length: float,
        steps: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The links and momenta at the end of a trajectory."""
        step = length / steps
        drifts = [LAMBDA, *[1 - 2 * LAMBDA, 2 * LAMBDA] * steps][:-1]
        for drift in drifts:
            links = links + drift * step * self.velocities(momenta)
            momenta = momenta - step / 2 * (gauge_force(links, self._action.beta) + fermion_gradient(links))
        return links + LAMBDA * step * self.velocities(momenta), momenta

    def _filtered(self, plaquettes: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return curl_adjoint(fft.irfft2(factors * fft.rfft2(plaquettes), overwrite_x=True))
