"""D†D on one field, in the form that Lanczos and conjugate gradients take."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from schwinger.errors import InputError
from schwinger.linalg.colouring import Graph
from schwinger.linalg.krylov import SquaredOperator
from schwinger.linalg.lanczos import LIGHTEST_MASS
from schwinger.linalg.matrix_stencils import Rows, SparseRoot


class DiracSquared(SquaredOperator):
    """D†D = scale² M. Its `blocks` list components of a fermion field."""

    has_gradient = False

    def gradient(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """d Σ v† M v / d links, for fixed vectors v and the links as the operator was given them, after smearing."""
        raise NotImplementedError


class NearestNeighbourSquared(DiracSquared):
    """K joins only neighbouring sites, so the lattice itself gives the colours."""

    shape: tuple[int, int]

    def colours(self, reach: int) -> np.ndarray:
        spins = self.blocks.size // math.prod(self.shape)
        places = _places(self.shape, spins, reach)[self.blocks[0]]
        return np.cumsum(np.bincount(places) > 0)[places] - 1


def _offsets(size: int, reach: int) -> np.ndarray:
    """Each coordinate's place in its block, when a ring is cut into blocks of even lengths above 2 `reach`."""
    blocks = max(1, size // (2 * reach + 2))
    starts = 2 * (np.arange(blocks + 1) * (size // 2) // blocks)
    return np.arange(size) - np.repeat(starts[:-1], np.diff(starts))


@lru_cache(maxsize=32)
def _places(shape: tuple[int, int], spins: int, reach: int) -> np.ndarray:
    sites = _offsets(shape[0], reach)[:, None] * shape[1] + _offsets(shape[1], reach)
    return (spins * sites[..., None] + np.arange(spins)).ravel()


class MatrixSquared(DiracSquared):
    """For any D, from its entries: K = [[0, D†], [D, 0]] / scale.

    Nothing bounds D†D from below, so it gets the lightest mass, which matters only for singular values below 1e-9.
    The scale depends on the field.
    """

    def __init__(self, matrix: sparse.sparray) -> None:
        self._matrix = sparse.csr_array(matrix, dtype=complex, copy=True)
        size, moduli = self._matrix.shape[0], abs(self._matrix)
        if self._matrix.shape != (size, size) or not np.isfinite(moduli.data).all():
            raise InputError("the `matrix` of a Dirac operator must be square and finite")
        # No singular value exceeds the geometric mean of the largest row sum and the largest column sum.
        self.scale = math.sqrt(moduli.sum(axis=0).max() * moduli.sum(axis=1).max()) / 2 or 1.0
        self.blocks = np.arange(size)[None]
        stencil = SparseRoot(*(Rows.of(part, 2 / self.scale) for part in (self._matrix, self._matrix.conj().T.tocsr())))
        super().__init__(stencil, LIGHTEST_MASS, size, np.ones((2, size), complex))

    @cached_property
    def _graph(self) -> Graph:
        pattern = self._matrix.astype(bool)
        return Graph.of(sparse.csr_array(pattern.T @ pattern))

    def colours(self, reach: int) -> np.ndarray:
        return self._graph.colours(reach)
