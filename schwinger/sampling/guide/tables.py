"""The guide: a cheap stand-in for the fermion action, linear in its coefficients.

    S_guide = Σ_j a_j Σ (1 - cos jp) + ½ Σ_k K(k) |p̃(k)|² + c(|Q|) + H(h) [Q = 0]

p̃ are the Fourier modes of the plaquette angles, and h the two mean Polyakov phases (the holonomy).
K has one table for Q = 0 and one for the other sectors. The guide only shapes proposals. The accept step removes it
exactly, so a poor fit costs time and never biases a result.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

HOLONOMY_CELLS = 128


@lru_cache(maxsize=4)
def hartley_matrix(size: int) -> np.ndarray:
    """A real, symmetric and orthogonal Fourier transform. It diagonalises any K that is even in each momentum."""
    phases = 2 * np.pi * (np.outer(np.arange(size), np.arange(size)) % size) / size
    return (np.cos(phases) + np.sin(phases)) / np.sqrt(size)


def hartley(field: np.ndarray) -> np.ndarray:
    """The transform along the last two axes, which is its own inverse."""
    return hartley_matrix(field.shape[-2]) @ field @ hartley_matrix(field.shape[-1])


def plaquette_stiffness(beta: float) -> float:
    """About 1 / <p²> without fermions: beta - ½ at weak coupling, and 3/π² at beta = 0."""
    return beta - 0.5 + 0.8 / (1 + beta)


def holonomy_cell(phases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of H's table, for phases of the shape (..., 2)."""
    cells = np.floor(phases * (HOLONOMY_CELLS / (2 * np.pi))).astype(int) % HOLONOMY_CELLS
    return cells[..., 0], cells[..., 1]


def absolute_charge(angles: np.ndarray) -> np.ndarray:
    return np.abs(np.rint(angles.sum(axis=(-2, -1)) / (2 * np.pi))).astype(int)


def harmonic_sums(angles: np.ndarray, count: int) -> np.ndarray:
    """Σ (1 - cos jp) for j = 1 to `count`, along a new last axis."""
    return np.stack([np.sum(1 - np.cos(j * angles), axis=(-2, -1)) for j in range(1, count + 1)], axis=-1)


class Guide(NamedTuple):
    """S_guide as tables."""

    harmonics: np.ndarray  # a_j
    kernels: np.ndarray  # K, (2, T, L): for Q = 0 and for Q ≠ 0
    sectors: np.ndarray  # c, by |Q|
    holonomy: np.ndarray  # H, constant on each cell of a grid over [0, 2π)²

    def action(self, angles: np.ndarray, phases: np.ndarray) -> float:
        charge = int(absolute_charge(angles))
        return float(
            self.harmonics @ harmonic_sums(angles, self.harmonics.size)
            + np.sum(self.kernels[min(charge, 1)] * hartley(angles) ** 2) / 2
            + self.sectors[charge]
            + self.holonomy[holonomy_cell(phases)] * (charge == 0)
        )

    def favouring(self, gains: Sequence[float]) -> "Guide":
        """With each sector exp(gains[|Q|]) times as likely. The last gain holds for all higher sectors."""
        charges = np.minimum(np.arange(self.sectors.size), len(gains) - 1)
        return self._replace(sectors=self.sectors - np.take(gains, charges))


def no_guide(shape: tuple[int, int]) -> Guide:
    cells = (HOLONOMY_CELLS, HOLONOMY_CELLS)
    return Guide(np.zeros(1), np.zeros((2, *shape)), np.zeros(shape[0] * shape[1] // 2 + 1), np.zeros(cells))
