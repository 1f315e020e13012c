"""Derivatives of Wilson loops in the space of plaquette angles p, where a constant metric is a convolution.

Links can move p in any direction that keeps Σ p. A vector field v(p) with Σ v = 0 that is continuous and periodic
gives the identity <div v - v·∇S> = 0. A loop is O = mean cos Φ, where Φ = B p sums p over a box at each site.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from schwinger.dos.slopes import Derivatives
from schwinger.lattice.action import Action

METRICS = ("action", "links")
# Loops are handled together up to this many sites in all, which saves calls on small lattices and memory on large.
SITES_AT_ONCE = 2**15
WAVES, WAVE_NUMBER = 5, 0.35


class Momenta:
    """Fourier space of a lattice, as `rfft2` lays it out."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        frequencies = np.meshgrid(fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]), indexing="ij")
        time, space = np.expm1(2j * np.pi * np.array(frequencies))  # forward differences
        self.squared = np.abs(time) ** 2 + np.abs(space) ** 2
        self.inverse = np.divide(1, self.squared, out=np.zeros_like(self.squared), where=self.squared > 0)
        self._curl_over_squared = np.array([-space, time]) * self.inverse

    def to_sites(self, transform: np.ndarray) -> np.ndarray:
        return fft.irfft2(transform, self.shape)

    def plaquette_force(self, link_force: np.ndarray) -> np.ndarray:
        """The F with δS = Σ F δp. The links' force is the transposed curl of F, and curl·curlᵀ = k̂²."""
        return self.to_sites(np.sum(self._curl_over_squared * fft.rfft2(link_force), axis=-3))


def continuous_angles(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """s = p - π (p/π)⁹ and ds/dp. It follows the wrapped angle closely, but returns to zero at ±π without a jump."""
    eighth = np.square(np.square(np.square(angles / np.pi)))
    return angles * (1 - eighth), 1 - 9 * eighth


class LoopValues(NamedTuple):
    """The last axis of every array counts loops."""

    cosines: np.ndarray
    """The loops themselves."""
    sines: np.ndarray
    slopes: np.ndarray
    """For each of METRICS."""
    identities: np.ndarray
    """div v - v·∇S. The first vector fields are G ∇O for each of METRICS, and the rest are waves."""
    drifts: np.ndarray
    """v·∇ Σ s(p) for the same vector fields."""


class LoopDerivatives:
    """For the loops (r, t), of r sites in space by t in time."""

    def __init__(self, action: Action, loops: Sequence[tuple[int, int]]) -> None:
        count = max(1, SITES_AT_ONCE // action.volume)
        self._groups = [_Boxes(action, loops[start : start + count]) for start in range(0, len(loops), count)]

    def __call__(self, angles: np.ndarray, force: np.ndarray) -> LoopValues:
        """`force` is ∂S/∂p of the whole action."""
        transforms = fft.rfft2(np.array([angles, *continuous_angles(angles), force]))
        groups = [group.measure(*transforms) for group in self._groups]
        return LoopValues(*(np.concatenate(parts, axis=-1) for parts in zip(*groups, strict=True)))


class _Boxes:
    def __init__(self, action: Action, loops: Sequence[tuple[int, int]]) -> None:
        momenta = Momenta(action.shape)
        self.to_sites = momenta.to_sites
        # The action's metric is the inverse of its curvature. The unit metric on links is k̂² on plaquettes.
        curvature = max(action.beta, 1) + action.screening(np.where(momenta.squared > 0, momenta.squared, 1))
        metrics = np.array([(momenta.squared > 0) / curvature, momenta.squared])
        t, x = np.indices(momenta.shape)
        boxes = np.array([(t < height) & (x < width) for width, height in loops], dtype=np.float64)
        self.box = fft.rfft2(boxes)
        self.box_metric = metrics[:, None] * self.box  # B G
        self.between_boxes = (self.box_metric * self.box.conj()).real  # B G Bᵀ
        # What each plaquette of a box adds to the diagonal of B G Bᵀ.
        shares = boxes * self.to_sites(self.box_metric)
        self.diagonal = shares.sum(axis=(2, 3))
        self.shares = fft.rfft2(shares[0])

    def measure(self, angles: np.ndarray, smooth: np.ndarray, stretch: np.ndarray, force: np.ndarray) -> LoopValues:
        """From the Fourier transforms of p, s(p), s'(p) and ∂S/∂p."""
        flux = self.to_sites(self.box * angles)
        cosine, sine = np.cos(flux), np.sin(flux)
        loops = cosine.mean(axis=(1, 2))
        pull, drift = self.to_sites(self.box_metric * force), self.to_sites(self.box_metric * stretch)

        # ∇O = -Bᵀ sin Φ / V and H = -Bᵀ diag(cos Φ) B / V. Along v = G ∇O the fluxes move by B v.
        motion = self.to_sites(self.between_boxes * fft.rfft2(sine)) / -flux[0].size
        derivatives = Derivatives(
            norm=-_mean_product(sine, motion),
            laplacian=-loops * self.diagonal,
            curvature=-_mean_product(cosine, motion * motion),
            force=-_mean_product(sine, pull),
        )

        # Under a Gaussian action, v = G Bᵀ u(Φ) / V with the action's metric and the right u cancels all of a loop's
        # noise. That u is close to a sum of waves, which are not periodic in p, so their Φ is B s(p) instead.
        waves, wave_slopes = _waves(self.to_sites(self.box * smooth))
        divergences = _mean_product(wave_slopes, self.to_sites(self.shares * stretch))
        return LoopValues(
            loops,
            sine.mean(axis=(1, 2)),
            derivatives.slopes,
            np.vstack([derivatives.identity, divergences - _mean_product(waves, pull[0])]),
            np.vstack([-_mean_product(sine, drift), _mean_product(waves, drift[0])]),
        )


def _waves(flux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """u and u' for u = Φ and u = sin(qΦ)/q, with q the first multiples of WAVE_NUMBER."""
    waves, slopes = np.empty((2, WAVES, *flux.shape))
    waves[0], slopes[0] = 0, 1
    waves[1], slopes[1] = np.sin(WAVE_NUMBER * flux), np.cos(WAVE_NUMBER * flux)
    twice = 2 * slopes[1]
    for multiple in range(2, WAVES):  # Chebyshev's recurrence
        waves[multiple] = twice * waves[multiple - 1] - waves[multiple - 2]
        slopes[multiple] = twice * slopes[multiple - 1] - slopes[multiple - 2]
    waves[1:] /= WAVE_NUMBER * np.arange(1, WAVES)[:, None, None, None]
    waves[0] = flux
    return waves, slopes


def _mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Over sites."""
    volume = first.shape[-2] * first.shape[-1]
    return np.vecdot(first.reshape(*first.shape[:-2], volume), second.reshape(*second.shape[:-2], volume)) / volume
