"""Derivatives of Wilson loops in the space of plaquette angles p, where a constant metric is a convolution.

Links can move p in any direction that keeps Σ p. A vector field v(p) with Σ v = 0 that is continuous and periodic
gives the identity <div v - v·∇S> = 0. A loop is O = mean cos Φ, where Φ = B p sums p over a box at each site.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from schwinger.dos.slopes import Derivatives
from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.action import Action
from schwinger.lattice.flux import squared_momenta
from schwinger.lattice.gauge import curl
from schwinger.linalg.trigonometry import cos_sin, split_phases

METRICS = ("action", "links")
# Loops and fields are handled together up to this many sites, to save calls on small lattices and memory on large.
SITES_AT_ONCE = 2**15
WAVES, WAVE_NUMBER = 5, 0.35
VECTOR_FIELDS = len(METRICS) + WAVES
_PARTS = np.cumsum([1, 1, len(METRICS), VECTOR_FIELDS])


class Momenta:
    """Fourier space of a lattice, as `rfft2` lays it out. Both k̂² and its `inverse` are 0 for the constant mode."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        squared = squared_momenta(shape)[:, : shape[1] // 2 + 1]
        self.squared, self.inverse = np.where(np.isinf(squared), 0, squared), 1 / squared

    def to_sites(self, transform: np.ndarray) -> np.ndarray:
        return fft.irfft2(transform, self.shape)

    def plaquette_force(self, link_force: np.ndarray) -> np.ndarray:
        """The F with δS = Σ F δp, for one field or a stack. The links' force is curlᵀ F, and curl·curlᵀ = k̂²."""
        curls = np.array(list(map(curl, link_force.reshape(-1, 2, *self.shape))))
        return self.to_sites(self.inverse * fft.rfft2(curls.reshape(*link_force.shape[:-3], *self.shape)))

    def curvature(self, action: Action) -> np.ndarray:
        """About ∂²S/∂p² of each mode. The constant mode, which Q fixes, gets infinity."""
        is_free = self.squared > 0
        return np.where(is_free, max(action.beta, 1) + action.screening(self.squared + ~is_free), np.inf)


def continuous_angles(angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """s = p - π (p/π)⁹ and ds/dp. It follows the wrapped angle closely, but returns to zero at ±π without a jump."""
    eighth = np.square(np.square(np.square(angles / np.pi)))
    return angles * (1 - eighth), 1 - 9 * eighth


class LoopValues(NamedTuple):
    """The last two axes of every array count fields and loops."""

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
        self._momenta, count = Momenta(action.shape), max(1, SITES_AT_ONCE // action.volume)
        # The action's metric is the inverse of its curvature. The unit metric on links is k̂² on plaquettes.
        self._metrics = np.array([1 / self._momenta.curvature(action), self._momenta.squared])[:, None]
        self._groups = [
            _Boxes(self._momenta, self._metrics, loops[start : start + count]) for start in range(0, len(loops), count)
        ]
        self._fields_at_once = max(1, count // len(loops))

    def __call__(self, angles: np.ndarray, force: np.ndarray) -> LoopValues:
        """For a stack of fields. `force` is ∂S/∂p of the whole action."""
        smooth, stretch = continuous_angles(angles)
        transforms = fft.rfft2(np.array([force, stretch]))
        forces, stretches = self._momenta.to_sites(transforms[:, None] * self._metrics)
        fields, rows = np.concatenate([(angles, smooth), forces, stretches]), []
        for start in range(0, len(angles), self._fields_at_once):
            some = slice(start, start + self._fields_at_once)
            rows.append([group.measure(fields[:, some], transforms[1, some]) for group in self._groups])
        return LoopValues(*(part[0] if len(part) == 1 else part for part in np.split(np.block(rows), _PARTS)))


class _Boxes:
    def __init__(self, momenta: Momenta, metrics: np.ndarray, loops: Sequence[tuple[int, int]]) -> None:
        self.to_sites, self.sizes = momenta.to_sites, np.array(loops)
        t, x = np.indices(momenta.shape)
        boxes = np.array([(t < height) & (x < width) for width, height in loops], dtype=np.float64)
        box = fft.rfft2(boxes)
        # B G Bᵀ / V. It enters only the slopes, which are kept in single precision.
        self.between_boxes = (metrics * np.abs(box) ** 2 / t.size).astype(np.float32)[:, None]
        # What each plaquette of a box adds to the diagonal of B G Bᵀ.
        shares = boxes * self.to_sites(metrics * box)
        self.diagonal = shares.sum(axis=(2, 3))[:, None]
        self.shares = fft.rfft2(shares[0]).conj()

    def measure(self, fields: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """The parts of LoopValues, stacked.

        `fields` are p, s(p), and then G ∂S/∂p and G s'(p) in each metric. `stretch` is the transform of s'(p).
        """
        kinds, count, *shape = fields.shape
        sums = _box_sums(np.ascontiguousarray(fields.reshape(-1, *shape)), self.sizes).reshape(kinds, count, -1, *shape)
        phases = split_phases(sums[0], 1.0)
        # ∇O = -Bᵀ sin Φ / V and H = -Bᵀ diag(cos Φ) B / V. Along v = G ∇O the fluxes move by B v = -motion.
        motion = self.to_sites(self.between_boxes * fft.rfft2(phases[1].astype(np.float32)))
        shares = self.to_sites(self.shares * stretch[:, None])
        means = _site_means(
            *(each.reshape(*each.shape[:-4], -1, fields[0, 0].size) for each in (sums, phases, motion, shares))
        )
        loops, norm, curvature, divergence, force, drifts = (each.reshape(len(each), count, -1) for each in means)
        divergence[: len(METRICS)] = -loops[0] * self.diagonal
        slopes = Derivatives(norm, divergence[: len(METRICS)], curvature, force[: len(METRICS)]).slopes
        return np.concatenate([loops, slopes, divergence - force, drifts])


@kernel(fastmath=FAST_MATH)
def _box_sums(fields: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """B f as [field, loop, t, x], from four entries of the running sum of f over the periodically extended lattice."""
    count, time, space = fields.shape
    sums = np.empty((count, len(sizes), time, space))
    running = np.zeros((time + sizes[:, 1].max(), space + sizes[:, 0].max()))
    for field in range(count):
        for t in range(1, running.shape[0]):
            row, along_row = fields[field, (t - 1) % time], 0.0
            for x in range(1, running.shape[1]):
                along_row += row[x - 1 - space]  # a negative index counts from the end
                running[t, x] = running[t - 1, x] + along_row
        for loop in range(len(sizes)):
            width, height = np.uint64(sizes[loop, 0]), np.uint64(sizes[loop, 1])
            for t in range(np.uint64(time)):
                for x in range(np.uint64(space)):
                    later = running[t + height, x + width] - running[t + height, x]
                    sums[field, loop, t, x] = later - running[t, x + width] + running[t, x]
    return sums


@kernel(fastmath=FAST_MATH)
def _site_means(
    sums: np.ndarray, phases: np.ndarray, motion: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The mean of exp(iΦ); v·∇O and v·H·v of the gradients; div v of the waves; and v·∇S and v·∇ Σ s(p) of both.

    Under a Gaussian action, v = G Bᵀ u(Φ) / V with the action's metric and the right u cancels all of a loop's noise.
    That u is close to a sum of the waves Φ and sin(qΦ)/q, with q the first multiples of WAVE_NUMBER. They are not
    periodic in p, so their Φ is B s(p) instead.
    """
    _, count, volume = sums.shape
    metrics = len(motion)
    loops, (norm, curvature) = np.empty((2, count)), (np.empty((metrics, count)), np.empty((metrics, count)))
    divergence, force, drift = (
        np.zeros((VECTOR_FIELDS, count)),
        np.empty((VECTOR_FIELDS, count)),
        np.empty((VECTOR_FIELDS, count)),
    )
    waves, slopes = np.empty((WAVES, volume)), np.ones((WAVES, volume))
    for loop in range(count):
        cosine, sine = phases[0, loop], phases[1, loop]
        loops[0, loop], loops[1, loop] = _mean(cosine, slopes[0]), _mean(sine, slopes[0])
        for metric in range(metrics):
            moved, total = motion[metric, loop], 0.0
            for site in range(volume):
                total += cosine[site] * moved[site] * moved[site]
            norm[metric, loop], curvature[metric, loop] = _mean(sine, moved), -total / volume
            force[metric, loop] = -_mean(sine, sums[2 + metric, loop])
            drift[metric, loop] = -_mean(sine, sums[2 + metrics + metric, loop])

        flux = sums[1, loop]
        for site in range(volume):
            waves[0, site] = flux[site]
            slopes[1, site], waves[1, site] = cos_sin(WAVE_NUMBER * flux[site])
        for wave in range(2, WAVES):
            for site in range(volume):
                waves[wave, site] = waves[wave - 1, site] * slopes[1, site] + slopes[wave - 1, site] * waves[1, site]
                slopes[wave, site] = slopes[wave - 1, site] * slopes[1, site] - waves[wave - 1, site] * waves[1, site]
        for wave in range(WAVES):
            scale = 1 / (wave * WAVE_NUMBER) if wave else 1.0
            divergence[metrics + wave, loop] = _mean(slopes[wave], shares[loop])
            force[metrics + wave, loop] = scale * _mean(waves[wave], sums[2, loop])
            drift[metrics + wave, loop] = scale * _mean(waves[wave], sums[2 + metrics, loop])
    return loops, norm, curvature, divergence, force, drift


@kernel(fastmath=FAST_MATH)
def _mean(first: np.ndarray, second: np.ndarray) -> float:
    """Of the product."""
    total = 0.0
    for site in range(len(first)):
        total += first[site] * second[site]
    return total / len(first)
