"""The shapes that a guide is made of, and the linear fit of their coefficients."""

import numpy as np
from scipy.optimize import lsq_linear

from schwinger.sampling.guide import HOLONOMY_CELLS, Guide, absolute_charge, harmonic_sums, holonomy_cell
from schwinger.sampling.pointwise import PointwiseMap
from schwinger.sampling.target import Target

_WIDENING = 0.3  # about what makes the weights of Q ≠ 0 most even on 8 x 8 and 16 x 16 with light fermions


def free_log_det(shape: tuple[int, int], mass: float, around_time: np.ndarray, around_space: np.ndarray) -> np.ndarray:
    """log det D of the fields with no flux, on a grid of holonomies.

    F(h) = Σ_n log(2 cosh T E_n + 2 cos h_0) - V log 2,    sinh² E_n = m² + sin²((2πn + h_1) / L)
    """
    time, space = shape
    total = np.full((around_time.size, around_space.size), -time * space * np.log(2))
    for n in range(space // 2):  # n and n + L/2 have the same energy
        decay = time * np.arcsinh(np.hypot(mass, np.sin((2 * np.pi * n + around_space) / space)))
        total += 2 * (decay + np.log1p(np.exp(-2 * decay) + 2 * np.outer(np.cos(around_time), np.exp(-decay))))
    return total


class GuideBasis:
    def __init__(self, target: Target, harmonics: int) -> None:
        smooth, bosonized = _smooth_kernels(target)
        corners, near_corners = _corner_kernels(target)
        # With no on-site part in K, all that acts on one plaquette alone is in the harmonics, and periodic.
        on_site = smooth.sum(axis=(1, 2)) / (target.volume - 1)
        shared = np.array([*(smooth - on_site[:, None, None]), corners, near_corners])
        # The corner modes split the near-zero eigenvalues of Q ≠ 0, so the determinant favours them there.
        charged_only = [np.zeros(target.shape), corners * max(target.beta, 0.3)]
        self._kernels = np.array([*np.stack([shared, shared], axis=1), charged_only])
        self._kernels[:, :, 0, 0] = 0

        charges = np.arange(target.volume // 2 + 1)
        self._sectors = np.array([charges > 0, charges, charges**2], dtype=float)

        # Rough fields lift the free zero modes as a mass would, so the fit may blend two masses.
        centres = (np.arange(HOLONOMY_CELLS) + 0.5) * 2 * np.pi / HOLONOMY_CELLS
        masses = np.hypot(target.mass, np.array([0.1, 1.0]) / max(target.shape))
        free = np.array([free_log_det(target.shape, mass, centres, centres) for mass in masses])
        self._holonomies = free.mean(axis=(1, 2), keepdims=True) - free

        self._harmonics = harmonics
        self._splits = np.cumsum([harmonics, len(self._kernels), len(self._sectors)])
        self._charged = self._splits[1]
        self.first_guess = np.zeros(self._splits[-1] + len(self._holonomies))
        self.first_guess[0] = on_site @ bosonized
        self.first_guess[harmonics : harmonics + bosonized.size] = bosonized
        self.first_guess[-1] = target.staggered_fields
        self._lowest = np.full(self.first_guess.size, -np.inf)
        self._lowest[self._charged - 1] = -0.8  # the corner modes keep a positive stiffness
        self._lowest[self._charged + 1 : self._charged + 3] = 0  # c grows with |Q| outside the fitted range too

    def guide(self, coefficients: np.ndarray) -> Guide:
        harmonics, kernels, sectors, holonomy = np.split(coefficients, self._splits)
        return Guide(
            harmonics,
            np.tensordot(kernels, self._kernels, 1),
            sectors @ self._sectors,
            np.tensordot(holonomy, self._holonomies, 1),
        )

    def features(self, angles: np.ndarray, modes: np.ndarray, phases: np.ndarray) -> np.ndarray:
        """The vector whose product with the coefficients is S_guide, with K acting on `modes`."""
        charge = absolute_charge(angles)
        return np.concatenate(
            [
                harmonic_sums(angles, self._harmonics),
                np.einsum("ntx,tx->n", self._kernels[:, min(charge, 1)], modes**2 / 2),
                self._sectors[:, charge],
                self._holonomies[:, *holonomy_cell(phases)] * (charge == 0),
            ]
        )

    def refit(self, coefficients: np.ndarray, features: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, float]:
        """Coefficients that take up what `features` explain of `residuals`, and the excess scatter of Q ≠ 0.

        What the fields do not probe stays put. Fields with Q ≠ 0 scatter more, so a second pass weights the two kinds
        by their scatter σ. Each kind's mean of exp(-residual) is then about exp(σ²/2), which c takes up as well.
        """
        charged = features[:, self._charged] > 0
        scatter = np.ones(2)
        for _ in range(2):
            precision = 1 / scatter[charged.astype(int)]
            design = features - np.average(features, axis=0, weights=precision**2)
            wanted = residuals - np.average(residuals, weights=precision**2)
            change = lsq_linear(
                np.vstack([precision[:, None] * design, np.eye(coefficients.size)]),
                np.concatenate([precision * wanted, np.zeros(coefficients.size)]),
                bounds=(self._lowest - coefficients, np.inf),
                method="bvls",
            ).x
            left = wanted - design @ change
            kinds = [left[charged == kind] for kind in (False, True)]
            scatter = np.array([max((kind if kind.size >= 10 else left).std(), 1e-3) for kind in kinds])
        excess_variance = np.clip(scatter[1] ** 2 - scatter[0] ** 2, 0, 3)
        change[self._charged] -= excess_variance / 2
        return np.maximum(coefficients + change, self._lowest), float(np.sqrt(excess_variance))


def widened(guide: Guide, target: Target, excess_scatter: float) -> Guide:
    """The guide with larger long waves where Q ≠ 0, and the same weight in each sector.

    A lump of flux draws the near-zero modes together and splits them, which can raise the determinant a thousandfold.
    Such fields are too rare for a fit to see. Left to it, they are missed by most runs and hold the chain in the rest.
    """
    squared = np.sum(_squared_momenta(target.shape), axis=0)
    squared[0, 0] = np.inf
    scale = 1 + _WIDENING * excess_scatter * (squared.min() / squared) ** 1.5
    stiffness = 1 / PointwiseMap(guide.harmonics, target.beta).variance
    kernels = np.array([guide.kernels[0], (guide.kernels[1] + stiffness) / scale**2 - stiffness])
    sectors = guide.sectors + np.log(scale).sum() * (np.arange(guide.sectors.size) > 0)
    return guide._replace(kernels=kernels, sectors=sectors)


def _squared_momenta(shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """4 sin²(k/2) along time and along space."""
    return np.meshgrid(*(4 * np.sin(np.pi * np.arange(size) / size) ** 2 for size in shape), indexing="ij")


def _smooth_kernels(target: Target) -> tuple[np.ndarray, np.ndarray]:
    """1/k̂² times hat functions of log k̂², two shapes for the lattice's anisotropy, and bosonization's coefficients."""
    along_time, along_space = _squared_momenta(target.shape)
    squared = along_time + along_space
    squared[0, 0] = lowest = 4 * np.sin(np.pi / max(target.shape)) ** 2
    nodes = np.geomspace(lowest, 8, 2 + int(np.log(8 / lowest)))
    hats = [np.interp(np.log(squared), np.log(nodes), unit) / squared for unit in np.eye(nodes.size)]
    shapes = np.array([*hats, along_time * along_space / squared**2, along_time * along_space / 16])
    shapes[:, 0, 0] = 0
    # K = (2f/π) / (k̂² + 6m²) has the vacuum polarisation's limits for light and for heavy fermions.
    bosonized = 2 * target.staggered_fields / np.pi * nodes / (nodes + 6 * target.mass**2)
    return shapes, np.concatenate([bosonized, np.zeros(2)])


def _corner_kernels(target: Target) -> tuple[np.ndarray, np.ndarray]:
    """The momenta (π, 0) and (0, π), which carry one continuum flavour into the other, and their neighbours."""
    time, space = target.shape
    corners = np.zeros(target.shape)
    corners[time // 2, 0] = corners[0, space // 2] = 1
    return corners, np.sum([np.roll(corners, step, axis) for step in (1, -1) for axis in (0, 1)], axis=0)
