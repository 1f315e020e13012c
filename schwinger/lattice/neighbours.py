"""Sparse matrices that hop between nearest neighbours."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from schwinger.linalg.dissection import even_sites

EVEN, ODD = 0, 1


def hop_matrix(forward: np.ndarray, backward: np.ndarray, rows: int | None = None) -> sparse.csr_array:
    """The matrix with forward[mu, t, x] at (n, n + mu) and backward[mu, t, x] at (n + mu, n), each a spin matrix.

    With `rows` EVEN or ODD it is only the block to that parity from the other, where site n has the number n // 2.
    """
    sources, columns, starts = _pattern(forward.shape[1:3], forward.shape[-1], rows)
    return sparse.csr_array((np.stack([forward, backward]).take(sources), columns.copy(), starts.copy()))


@lru_cache(maxsize=12)
def _pattern(shape: tuple[int, int], spins: int, rows: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each entry its place among the hops and its column, and where each row starts."""
    sites = np.arange(shape[0] * shape[1]).reshape(shape)
    ahead, behind = ([np.roll(sites, step, axis=mu) for mu in range(2)] for step in (-1, 1))
    chosen = sites.ravel() if rows is None else even_sites(shape) ^ rows
    links = np.stack([sites, sites, *behind], axis=-1).reshape(-1, 1, 4, 1)[chosen] + sites.size * np.arange(4)[:, None]
    others = np.stack([*ahead, *behind], axis=-1).reshape(-1, 1, 4, 1)[chosen] // (1 if rows is None else 2)
    row_spin, column_spin = np.indices((spins, 1, spins))[::2]
    sources = (links * spins + row_spin) * spins + column_spin
    return sources.ravel(), (others * spins + column_spin).ravel(), np.arange(0, sources.size + 1, 4 * spins)
