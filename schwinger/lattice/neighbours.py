"""Sparse matrices that hop between nearest neighbours."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from schwinger.linalg.dissection import even_sites

EVEN, ODD = 0, 1


@lru_cache(maxsize=8)
def rows_by_parity(shape: tuple[int, ...], spins: int) -> np.ndarray:
    """The rows of D that belong to the even sites, and those that belong to the odd ones."""
    sites = even_sites(shape) ^ np.array([[EVEN], [ODD]])
    return (spins * sites[:, :, None] + np.arange(spins)).reshape(2, -1)


def is_odd(sites: np.ndarray, space: int) -> np.ndarray:
    return (sites // space + sites) % 2 == ODD


def sites_along_x(sites: np.ndarray, distances: Sequence[int], space: int) -> np.ndarray:
    """[d, n] → the site that lies distances[d] further along x than sites[n]."""
    return sites - sites % space + np.add.outer(distances, sites) % space


class Hops(NamedTuple):
    """A square matrix whose row n has the values[n] in the columns[n]."""

    values: np.ndarray
    columns: np.ndarray

    @classmethod
    def along_links(cls, forward: np.ndarray, backward: np.ndarray, rows: int | None = None) -> "Hops":
        """forward[mu, t, x] at (n, n + mu) and backward[mu, t, x] at (n + mu, n), each a matrix in spin.

        With `rows` EVEN or ODD, only the block to that parity from the other, where site n has the number n // 2.
        """
        sources, columns = _pattern(forward.shape[1:3], forward.shape[-1], rows)
        return cls(np.concatenate([forward, backward]).take(sources), columns)

    def matrix(self) -> sparse.csr_array:
        size, width = self.values.shape
        return sparse.csr_array((self.values.flatten(), self.columns.flatten(), width * np.arange(size + 1)))

    def dense(self) -> np.ndarray:
        """Where a side has two sites, the hops forwards and backwards add up in one entry."""
        matrix = np.zeros((len(self.values), len(self.values)), dtype=complex)
        np.add.at(matrix, (np.arange(len(matrix))[:, None], self.columns), self.values)
        return matrix


@lru_cache(maxsize=12)
def _pattern(shape: tuple[int, int], spins: int, rows: int | None) -> tuple[np.ndarray, np.ndarray]:
    """For each entry its place among the hops and its column."""
    sites = np.arange(shape[0] * shape[1]).reshape(shape)
    ahead, behind = ([np.roll(sites, step, axis=mu) for mu in range(2)] for step in (-1, 1))
    chosen = sites.ravel() if rows is None else even_sites(shape) ^ rows
    # The axes are [site, row spin, direction, column spin], with the two forward directions first.
    links = np.stack([sites, sites, *behind], axis=-1).reshape(-1, 1, 4, 1)[chosen] + sites.size * np.arange(4)[:, None]
    others = np.stack([*ahead, *behind], axis=-1).reshape(-1, 1, 4, 1)[chosen] // (1 if rows is None else 2)
    row_spin, column_spin = np.indices((spins, 1, spins))[::2]
    sources = (links * spins + row_spin) * spins + column_spin
    return sources.reshape(-1, 4 * spins), (others * spins + column_spin).reshape(-1, 4 * spins)
