"""The basis functions of which a guide is a linear combination, and the fit of their coefficients.

`tables.py` defines the guide's terms K, c and H.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import lsq_linear

from schwinger.lattice.action import Action
from schwinger.lattice.flux import axis_momenta, squared_momenta
from schwinger.sampling.direct.pointwise import pointwise_map
from schwinger.sampling.guide.tables import (
    HOLONOMY_CELLS,
    Guide,
    absolute_charge,
    harmonic_sums,
    holonomy_cell,
)

_WIDENING = 0.3  # about what makes the weights of Q ≠ 0 most even on 8 x 8 and 16 x 16 with light fermions


def free_log_det(shape: tuple[int, int], mass: float, around_time: np.ndarray, around_space: np.ndarray) -> np.ndarray:
    """log det D of two free staggered flavours, at the holonomy h. It serves as the shape for any fermions.

    F(h) = Σ_n log(2 cosh T E_n + 2 cos h_0) - V log 2,    sinh² E_n = m² + sin²((2πn + h_1) / L)
    """
    time, space = shape
    total = np.full(np.broadcast_shapes(around_time.shape, around_space.shape), -time * space * np.log(2))
    for n in range(space // 2):  # n and n + L/2 have the same energy
        decay = time * np.arcsinh(np.hypot(mass, np.sin((2 * np.pi * n + around_space) / space)))
        total += 2 * (decay + np.log1p(np.exp(-2 * decay) + 2 * np.cos(around_time) * np.exp(-decay)))
    return total


class GuideBasis:
    """The basis functions for fermions of the effective `mass`. Each |Q| up to `sectors` gets its own coefficient."""

    def __init__(self, action: Action, mass: float, harmonics: int, sectors: int = 0) -> None:
        self._nodes, smooth = _smooth_kernels(action.shape)
        # Subtract the constant from each kernel, since it acts on each plaquette alone. All such terms are then in the
        # harmonics, which are periodic in the angle.
        on_site = smooth.sum(axis=(1, 2)) / (action.volume - 1)
        corners, near_corners = _corner_kernels(action.shape)
        shared = np.array([*(smooth - on_site[:, None, None]), corners, near_corners])
        # The corner modes split the near-zero eigenvalues of Q ≠ 0, so the determinant favours them there.
        charged_only = [np.zeros(action.shape), corners * max(action.beta, 0.3)]
        self._kernels = np.array([*np.stack([shared, shared], axis=1), charged_only])
        self._kernels[:, :, 0, 0] = 0

        charges = np.arange(action.volume // 2 + 1)
        steps = (charges >= charge for charge in range(2, sectors + 1))
        self._sectors = np.array([charges > 0, charges, charges**2, *steps], dtype=float)

        # Rough fields lift the free zero modes as a mass would, so the fit may blend two masses.
        centres = (np.arange(HOLONOMY_CELLS) + 0.5) * 2 * np.pi / HOLONOMY_CELLS
        masses = np.hypot(mass, np.array([0.1, 1.0]) / max(action.shape))
        free = np.array([free_log_det(action.shape, each, centres[:, None], centres) for each in masses])
        self._holonomies = free.mean(axis=(1, 2), keepdims=True) - free

        self._harmonics, self._volume = harmonics, action.volume
        self._splits = np.cumsum([harmonics, len(self._kernels), len(self._sectors)])
        self._charged = self._splits[1]
        self._hats = slice(harmonics, harmonics + self._nodes.size)
        self.first_guess = np.zeros(self._splits[-1] + len(self._holonomies))
        self.first_guess[self._hats] = self._nodes * action.screening(self._nodes, mass)
        self.first_guess[0] = on_site[: self._nodes.size] @ self.first_guess[self._hats]
        self.first_guess[-1] = action.flavours / 2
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
        """The value of each basis function on each field, so that S_guide = features @ coefficients.

        `modes` are the Fourier modes that K acts on.
        """
        charges = absolute_charge(angles)
        by_kind = np.tensordot(modes**2 / 2, self._kernels, ([1, 2], [2, 3]))
        return np.hstack(
            [
                harmonic_sums(angles, self._harmonics),
                by_kind[np.arange(len(charges)), :, np.minimum(charges, 1)],
                self._sectors[:, charges].T,
                (self._holonomies[:, *holonomy_cell(phases)] * (charges == 0)).T,
            ]
        )

    def refit(
        self, coefficients: np.ndarray, features: np.ndarray, residuals: np.ndarray, sectors_only: bool = False
    ) -> tuple[np.ndarray, float]:
        """Improve the coefficients by a least-squares fit of `residuals` to `features`.

        Returns them, and how much more the residuals scatter for Q ≠ 0 than for Q = 0. A coefficient that the fields do
        not constrain keeps its value.

        Fields with Q ≠ 0 scatter more, so a second pass weights the two kinds of field by their scatter σ. The mean of
        exp(-residual) over one kind is then about exp(σ²/2), and c is shifted to allow for that factor.
        """
        charged = features[:, self._charged] > 0
        if sectors_only:
            features = features * np.isin(np.arange(coefficients.size), np.arange(*self._splits[1:]))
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

    def carried_over(self, smaller: "GuideBasis", coefficients: np.ndarray) -> np.ndarray:
        """Convert a fit on a smaller lattice to this one. The harmonics and the smooth K hardly feel the volume."""
        learnt, carried = coefficients - smaller.first_guess, self.first_guess.copy()
        carried[: self._harmonics] += learnt[: self._harmonics]
        # Waves too long for the smaller lattice are corrected by the same factor as its longest.
        factors = coefficients[smaller._hats] / smaller.first_guess[smaller._hats]
        carried[self._hats] *= np.interp(np.log(self._nodes), np.log(smaller._nodes), factors)
        carried[self._hats.stop :][:2] = learnt[smaller._hats.stop :][:2]
        carried[self._charged + 2] = learnt[smaller._charged + 2] * smaller._volume / self._volume  # c ∝ Q² / V
        return carried


guide_basis = lru_cache(maxsize=4)(GuideBasis)


def widened(guide: Guide, action: Action, excess_scatter: float) -> Guide:
    """The guide with larger long waves where Q ≠ 0, and the same weight in each sector.

    A lump of flux draws the near-zero modes together and splits them, which can raise the determinant a thousandfold.
    Such fields are too rare for a fit to see, and wider long waves offer the milder ones more often.
    """
    squared = squared_momenta(action.shape)
    scale = 1 + _WIDENING * excess_scatter * (squared.min() / squared) ** 1.5
    stiffness = 1 / pointwise_map(guide.harmonics, action.beta).variance
    kernels = np.array([guide.kernels[0], (guide.kernels[1] + stiffness) / scale**2 - stiffness])
    return guide._replace(kernels=kernels).favouring([0.0, -np.log(scale).sum()])


def _smooth_kernels(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The basis functions for the smooth part of K, and the values of k̂² (the nodes) on which they are centred.

    Each node has 1/k̂² times a triangular "hat" function of log k̂². Two further functions allow for the lattice's lack
    of rotational symmetry.
    """
    squared = squared_momenta(shape)
    nodes = np.geomspace(squared.min(), 8, 2 + int(np.log(8 / squared.min())))
    hats = [np.interp(np.log(squared), np.log(nodes), unit) / squared for unit in np.eye(nodes.size)]
    product = np.outer(*map(axis_momenta, shape))
    return nodes, np.array([*hats, product / squared**2, product / 16])


def _corner_kernels(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The momenta (π, 0) and (0, π), which carry one staggered flavour into the other, and their neighbours."""
    corners = np.zeros(shape)
    corners[shape[0] // 2, 0] = corners[0, shape[1] // 2] = 1
    return corners, np.sum([np.roll(corners, step, axis) for step in (1, -1) for axis in (0, 1)], axis=0)
