"""Molecular dynamics in which every mode of the gauge field swings at about the same rate."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from schwinger.lattice.gauge import curl, curl_adjoint
from schwinger.sampling.target import Target

# Keeps the plaquettes' speed near one turn per trajectory as beta goes to zero.
BETA_OFFSET = 0.25
# Omelyan, Mryglod and Folk's second-order minimum-norm step drifts by λ, 1 - 2λ and λ, with half a kick between.
LAMBDA = 0.1931833275037836


class Dynamics:
    """Fourier acceleration: the mode k of the links has the mass (beta + ¼) k̂² + (2f/π) k̂² / (k̂² + 6m²).

    That is the action's curvature, with the fermions' vacuum polarisation in its light and its heavy limit.
    Pure gauge directions have infinite mass and never move.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        time, space = target.shape
        k_squared = 4 * np.add.outer(np.sin(np.pi * fft.fftfreq(time)) ** 2, np.sin(np.pi * fft.rfftfreq(space)) ** 2)
        k_squared[0, 0] = 4 * np.sin(np.pi / max(time, space)) ** 2  # constant links borrow the slowest wave's mass
        screening = 2 * target.staggered_fields / np.pi / (k_squared + 6 * target.mass * target.mass)
        masses = k_squared * (target.beta + BETA_OFFSET + screening)
        self._constant_mass = masses[0, 0]
        self._mobility, self._spread = 1 / (masses * k_squared), np.sqrt(masses / k_squared)

    def draw_momenta(self, rng: np.random.Generator) -> np.ndarray:
        constant = rng.normal(scale=np.sqrt(self._constant_mass / self.target.volume), size=(2, 1, 1))
        return self._filtered(rng.normal(size=self.target.shape), self._spread) + constant

    def velocities(self, momenta: np.ndarray) -> np.ndarray:
        constant = momenta.sum(axis=(1, 2), keepdims=True) / (self._constant_mass * self.target.volume)
        return self._filtered(curl(momenta), self._mobility) + constant

    def kinetic_energy(self, momenta: np.ndarray) -> float:
        return float(np.sum(momenta * self.velocities(momenta))) / 2

    def gauge_gradient(self, links: np.ndarray) -> np.ndarray:
        return curl_adjoint(self.target.beta * np.sin(curl(links)))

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
            momenta = momenta - step / 2 * (self.gauge_gradient(links) + fermion_gradient(links))
        return links + LAMBDA * step * self.velocities(momenta), momenta

    def _filtered(self, plaquettes: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return curl_adjoint(fft.irfft2(factors * fft.rfft2(plaquettes), overwrite_x=True))
