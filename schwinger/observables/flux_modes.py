"""The power |p̃(k)|² of the flux modes at zero spatial momentum, and Schwinger-Dyson identities that follow its noise.

p̃(k) = Σ p(t, x) exp(-ikt) / √V. Projecting any field u(p) on the modes ±k gives a vector field v, with
v·∇S = Re ũ(k) F̃(k)* for the force F = ∂S/∂p. Under a Gaussian action, u = p cancels all noise of the power.
"""

import numpy as np
from scipy import fft

from schwinger.lattice.action import Action
from schwinger.linalg.trigonometry import split_phases
from schwinger.observables.derivatives import Momenta, continuous_angles

MODE_FIELDS = 6


class FluxModes:
    """The fields u are p, s(p), sin p and sin 2p for the gauge action, and sin(q E) for the fermions.

    The wrapped p jumps at ±π, which adds the same unknown term to the identity of every mode. So the mean over all
    modes is subtracted from it. E is the smooth part of the flux, and beta E the electric field, in which the quark
    mass gives a periodic potential. The last vector field is cos p times the projection of s(p), less its mean. It
    cancels the noise that is of second order in p - sin p.
    """

    def __init__(self, action: Action) -> None:
        self._momenta = Momenta(action.shape)
        wave_number = 1.5 * np.pi * action.beta / max(1, action.flavours) * (not action.is_quenched)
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
        fields = np.array([angles, smooth, sine, 2 * sine * cosine, wave])
        divergences = np.empty((len(fields), len(angles) // 2 + 1))
        pulls, volume = _products(fields, force), angles.size
        divergences[:-1].T[:] = pulls[0, 0], stretch.mean(), cosine.mean(), 2 * np.mean(cosine**2 - sine**2)

        # The wave at the site n depends on p at m, by cos(q E(n)) · filter(n - m) · s'(m).
        by_distance = self._momenta.to_sites(fft.rfft2(wave_slope) * transforms[1].conj()) * self._filter_on_sites
        divergences[-1] = fft.rfft(by_distance.sum(axis=1)).real / volume
        divergences[-1, 0] = (by_distance[0, 0] - divergences[-1, 0]) / (volume - 1)

        terms = np.array([sine * (1 / volume - 1) - cosine * (force - force.mean()), -cosine / volume, angles])
        scaled, of_mean, powers = _products(terms, np.array([smooth, stretch, angles]))
        powers[0] = angles.sum() ** 2 / volume
        return powers, np.vstack([divergences - pulls, scaled + of_mean + np.mean(cosine * stretch)]).T


def _products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Re ã(k) b̃(k)*, with the mean over all other modes of the lattice in the place of k = 0."""
    volume = first.shape[-2] * first.shape[-1]
    products = (fft.rfft(first.sum(axis=-1)) * fft.rfft(second.sum(axis=-1)).conj()).real / volume
    products[..., 0] = (np.sum(first * second, axis=(-2, -1)) - products[..., 0]) / (volume - 1)
    return products
