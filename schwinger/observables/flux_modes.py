"""The power |p̃(k)|² of the flux modes at zero spatial momentum, and Schwinger-Dyson identities that follow its noise.

p̃(k) = Σ p(t, x) exp(-ikt) / √V. Projecting any field u(p) on the modes ±k gives a vector field v, with
v·∇S = Re ũ(k) F̃(k)* for the force F = ∂S/∂p. Under a Gaussian action, u = p cancels all noise of the power.
"""

import numpy as np
from scipy import fft

from schwinger.lattice.action import Action
from schwinger.linalg.trigonometry import split_phases
from schwinger.observables.derivatives import Momenta, continuous_angles

MODE_FIELDS = 5


class FluxModes:
    """The fields u are p, s(p), sin p and sin 2p for the gauge action, and sin(q E) for the fermions.

    The wrapped p jumps at ±π, which adds the same unknown term to the identity of every mode. So the mean over all
    modes is subtracted from it. E is the smooth part of the flux, and beta E the electric field, in which the quark
    mass gives a periodic potential.
    """

    def __init__(self, action: Action) -> None:
        self._momenta = Momenta(action.shape)
        wave_number = 1.5 * np.pi * action.beta / max(1, action.flavours)
        self._filter = wave_number * (1 - max(action.beta, 1) / self._momenta.curvature(action))
        self._filter_on_sites = self._momenta.to_sites(self._filter)

    def __call__(self, angles: np.ndarray, force: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The power for k = 0, 2π/T, ... π, and div v - v·∇S as [k, field].

        No vector field moves the mode k = 0, so its row holds the mean over all other modes of the lattice.
        """
        smooth, stretch = continuous_angles(angles)
        cosine, sine = split_phases(angles, 1.0)
        transforms = fft.rfft2(np.array([smooth, stretch]))
        wave_slope, wave = split_phases(self._momenta.to_sites(self._filter * transforms[0]), 1.0)
        fields = np.array([force, angles, smooth, sine, 2 * sine * cosine, wave])
        modes = fft.rfft(fields.sum(axis=2)).T / np.sqrt(angles.size)
        pulls = (modes[:, 1:] * modes[:, :1].conj()).real
        pulls[0] = (fields[1:].reshape(MODE_FIELDS, -1) @ force.ravel() - pulls[0]) / (angles.size - 1)

        # The wave at the site n depends on p at m, by cos(q E(n)) · filter(n - m) · s'(m).
        by_distance = self._momenta.to_sites(fft.rfft2(wave_slope) * transforms[1].conj()) * self._filter_on_sites
        divergences = np.empty(pulls.shape)
        divergences[:, :-1] = pulls[0, 0], stretch.mean(), cosine.mean(), 2 * np.mean(cosine**2 - sine**2)
        divergences[:, -1] = fft.rfft(by_distance.sum(axis=1)).real / angles.size
        divergences[0, -1] = (by_distance[0, 0] - divergences[0, -1]) / (angles.size - 1)
        return np.abs(modes[:, 1]) ** 2, divergences - pulls
