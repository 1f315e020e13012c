"""Derivatives of Wilson loops in the space of plaquette angles p, where a constant metric is a convolution.

Links can move p in any direction that keeps Σ p. A vector field v(p) with Σ v = 0 that is continuous and periodic
gives the identity <div v - v·∇S> = 0. A loop is O = mean cos Φ, where Φ = B p sums p over a box at each site.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from schwinger.dos.slopes import Derivatives

METRICS = ("action", "links")
# Loops are handled together up to this many sites in all, which saves calls on small lattices and memory on large.
SITES_AT_ONCE = 2**15
WAVE_NUMBER = 0.35


class Momenta:
    """Fourier space of a lattice, as `rfft2` lays it out."""

    def __init__(self, shape: tuple[int, int], beta: float, mass: float, staggered_fields: float) -> None:
        self.shape = shape
        time, space = (4 * np.sin(np.pi * k) ** 2 for k in (fft.fftfreq(shape[0]), fft.rfftfreq(shape[1])))
        self.squared = time[:, None] + space
        self.inverse = np.divide(1, self.squared, out=np.zeros_like(self.squared), where=self.squared > 0)
        # The unit metric on links is k̂² on plaquettes. The action's metric is the inverse of its curvature, to which
        # light fermions add (2f/π)/k̂², and heavy ones f/(3π m²).
        curvature = max(beta, 1) + 2 * staggered_fields / np.pi * self.inverse / (1 + 6 * mass**2 * self.inverse)
        self.metrics = np.array([(self.squared > 0) / curvature, self.squared])

    def to_sites(self, transform: np.ndarray) -> np.ndarray:
        return fft.irfft2(transform, self.shape)

    def plaquette_force(self, link_force: np.ndarray) -> np.ndarray:
        """The F with δS = Σ F δp. The links' force is the transposed curl of F, and curl·curlᵀ = k̂²."""
        temporal, spatial = link_force
        curl = temporal + np.roll(spatial, -1, axis=0) - np.roll(temporal, -1, axis=1) - spatial
        return self.to_sites(self.inverse * fft.rfft2(curl))


def continuous_angles(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """s = p - π (p/π)⁹ and ds/dp. It follows the wrapped angle closely, but returns to zero at ±π without a jump."""
    eighth = np.square(np.square(np.square(angles / np.pi)))
    return angles * (1 - eighth), 1 - 9 * eighth


class LoopValues(NamedTuple):
    """The first axis of every array counts loops."""

    cosines: np.ndarray
    """The loops themselves."""
    sines: np.ndarray
    slopes: np.ndarray
    """For each of METRICS."""
    identities: np.ndarray
    """Tr(G H) - v·∇S, for each of METRICS."""
    controls: np.ndarray
    """Identities of further vector fields."""


class LoopDerivatives:
    """For the loops (r, t), of r sites in space by t in time."""

    CONTROLS = 9

    def __init__(self, momenta: Momenta, loops: Sequence[tuple[int, int]]) -> None:
        self.momenta = momenta
        count = max(1, SITES_AT_ONCE // (momenta.shape[0] * momenta.shape[1]))
        self._groups = [_Boxes(momenta, loops[start : start + count]) for start in range(0, len(loops), count)]

    def __call__(self, angles: np.ndarray, force: np.ndarray) -> LoopValues:
        """`force` is ∂S/∂p of the whole action."""
        smooth, stretch = continuous_angles(angles)
        force = force - force.mean()
        weight = 1 - np.cos(angles)
        weighted_force = weight * force - (1 - 1 / angles.size) * np.sin(angles)
        transforms = _Transforms(
            *fft.rfft2(np.array([angles, smooth, stretch, force, weight, weight * stretch, weighted_force]))
        )
        return LoopValues(
            *map(np.concatenate, zip(*(group.measure(transforms) for group in self._groups), strict=True))
        )


class _Transforms(NamedTuple):
    angles: np.ndarray
    smooth: np.ndarray
    stretch: np.ndarray
    force: np.ndarray
    weight: np.ndarray
    weighted_stretch: np.ndarray
    weighted_force: np.ndarray


class _Boxes:
    def __init__(self, momenta: Momenta, loops: Sequence[tuple[int, int]]) -> None:
        self.to_sites = momenta.to_sites
        t, x = np.indices(momenta.shape)
        boxes = np.array([(t < height) & (x < width) for width, height in loops], dtype=np.float64)
        self.box = fft.rfft2(boxes)
        self.box_metric = momenta.metrics[:, None] * self.box  # B G
        self.between_boxes = (self.box_metric * self.box.conj()).real  # B G Bᵀ
        # Entry p of (B G)·B at a site is the share of plaquette p in the diagonal of B G Bᵀ.
        shares = boxes * self.to_sites(self.box_metric)
        self.diagonal = shares.sum(axis=(2, 3))
        self.shares = fft.rfft2(shares[0])
        self.areas = boxes.sum(axis=(1, 2), keepdims=True)

    def measure(self, field: _Transforms) -> LoopValues:
        flux = self.to_sites(self.box * field.angles)
        cosine, sine = np.cos(flux), np.sin(flux)
        volume = flux[0].size

        # ∇O = -Bᵀ sin Φ / V and H = -Bᵀ diag(cos Φ) B / V. Along v = G ∇O the fluxes move by B v.
        motion = self.to_sites(self.between_boxes * fft.rfft2(sine)) / -volume
        box_force = self.to_sites(self.box_metric * field.force)
        loops = cosine.mean(axis=(1, 2))
        derivatives = Derivatives(
            norm=-_mean_product(sine, motion),
            laplacian=-loops * self.diagonal,
            curvature=-_mean_product(cosine, motion * motion),
            force=-_mean_product(sine, box_force),
        )
        controls = self._controls(field, cosine, sine, box_force[0])
        return LoopValues(loops, sine.mean(axis=(1, 2)), derivatives.slopes.T, derivatives.identity.T, controls.T)

    def _controls(self, field: _Transforms, cosine: np.ndarray, sine: np.ndarray, box_force: np.ndarray) -> np.ndarray:
        """Identities of v = w·G Bᵀ u(Φ), less its mean, with the action's metric.

        Under a Gaussian action one such field, with w = 1 and the right function u, cancels all of a loop's noise.
        That u is close to a sum of waves sin(qΦ). They are not periodic in p, so their Φ is B s(p) instead. The weight
        w = 1 - cos p makes up for the force beta sin p falling short of a Gaussian's. Each identity is the mean over
        sites of u'(Φ)·spread - u(Φ)·pull, and neither `spread` nor `pull` depends on u.
        """
        box_metric = self.box_metric[0]
        mean_weight = self.to_sites(box_metric * field.weight) / cosine[0].size
        spread = self.to_sites(self.shares * np.array([field.stretch, field.weighted_stretch])[:, None])
        spread[1] -= self.to_sites(self.box * field.stretch) * mean_weight
        pull = np.array([box_force, self.to_sites(box_metric * field.weighted_force)])

        flux = self.to_sites(self.box * field.smooth)
        controls = [spread.mean(axis=(2, 3)) - _mean_product(flux, pull)]
        real, imaginary = np.cos(WAVE_NUMBER * flux), np.sin(WAVE_NUMBER * flux)
        for multiple in (1, 2, 4):
            controls.append(multiple * WAVE_NUMBER * _mean_product(real, spread) - _mean_product(imaginary, pull))
            real, imaginary = real * real - imaginary * imaginary, 2 * real * imaginary

        # u = sin Φ needs no s(p). With w = 1 it is the identity of the loop's own gradient.
        exact_spread = self.to_sites(self.shares * field.weight) - self.areas * mean_weight
        return np.vstack([*controls, _mean_product(cosine, exact_spread) - _mean_product(sine, pull[1])])


def _mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Over sites."""
    volume = first.shape[-2] * first.shape[-1]
    return np.vecdot(first.reshape(*first.shape[:-2], volume), second.reshape(*second.shape[:-2], volume)) / volume
