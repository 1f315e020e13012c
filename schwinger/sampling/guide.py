"""The guide: a cheap stand-in for the fermion action, linear in its coefficients.

    S_guide = Σ_j a_j Σ (1 - cos jp) + ½ Σ_k K(k) |p̃(k)|² + c(|Q|) + H(h) [Q = 0]

K has one table for Q = 0 and one for the other sectors. The guide only shapes proposals. The accept step removes it
exactly, so a poor fit costs time and never biases a result.
"""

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
    """The transform along both axes, which is its own inverse."""
    return hartley_matrix(field.shape[0]).dot(field).dot(hartley_matrix(field.shape[1]))


def holonomy_cell(phases: np.ndarray) -> tuple[int, int]:
    first, second = np.floor(phases * (HOLONOMY_CELLS / (2 * np.pi))).astype(int) % HOLONOMY_CELLS
    return first, second


def absolute_charge(angles: np.ndarray) -> int:
    return abs(round(angles.sum() / (2 * np.pi)))


def harmonic_sums(angles: np.ndarray, count: int) -> np.ndarray:
    """Σ (1 - cos jp) for j = 1 to `count`."""
    return angles.size - np.cos(np.outer(np.arange(1, count + 1), angles)).sum(axis=1)


class Guide(NamedTuple):
    """S_guide as tables."""

    harmonics: np.ndarray  # a_j
    kernels: np.ndarray  # K, (2, T, L): for Q = 0 and for Q ≠ 0
    sectors: np.ndarray  # c, by |Q|
    holonomy: np.ndarray  # H, constant on each cell of a grid over [0, 2π)²

    def action(self, angles: np.ndarray, phases: np.ndarray) -> float:
        charge = absolute_charge(angles)
        return float(
            self.harmonics @ harmonic_sums(angles, self.harmonics.size)
            + np.sum(self.kernels[min(charge, 1)] * hartley(angles) ** 2) / 2
            + self.sectors[charge]
            + self.holonomy[holonomy_cell(phases)] * (charge == 0)
        )


def no_guide(shape: tuple[int, int]) -> Guide:
    cells = (HOLONOMY_CELLS, HOLONOMY_CELLS)
    return Guide(np.zeros(1), np.zeros((2, *shape)), np.zeros(shape[0] * shape[1] // 2 + 1), np.zeros(cells))
