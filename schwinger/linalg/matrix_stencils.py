"""Stencils for matrices that are known only by their entries, or only by their product with a vector.

A positive matrix M is B†B for some B, and so the square of K = [[0, B†], [B, 0]]. That B is never needed. A vector B p
on side 1 is kept as p, and the two hops become those of conjugate gradients:

    to side 1:  p ← 2 r + keep p,    whose squared norm is |B p|² = p† M p
    to side 0:  r ← 2 M p + keep r

A p† M p that is not safely above zero shows that M is not positive. The hop then returns NaN.
"""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numba import objmode
from scipy import sparse

from schwinger.jit import kernel
from schwinger.linalg.lanes import WIDTH, Lanes, load, prefetch, spread, store

# Rounding moves the eigenvalues of M, which are at most 4, by about 1e-15.
SMALLEST_EIGENVALUE = 1e-13
# Vectors longer than this leave the processor's cache, and are fetched so many entries or rows before they are needed.
LONG_VECTOR, ENTRIES_AHEAD, ROWS_AHEAD = 2**14, 96, 32


class Rows(NamedTuple):
    """A sparse matrix row by row. The indices are unsigned, or numba would allow for negative ones."""

    starts: np.ndarray
    columns: np.ndarray  # followed by ENTRIES_AHEAD zeros
    entries: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array, factor: float) -> "Rows":
        """Those of factor · matrix."""
        columns = np.zeros(matrix.nnz + ENTRIES_AHEAD, np.uint32)
        columns[: matrix.nnz] = matrix.indices[: matrix.nnz]
        return cls(matrix.indptr.astype(np.uint64), columns, factor * matrix.data)

    def split(self) -> tuple["Rows", np.ndarray]:
        """The part below the diagonal, and the real part of the diagonal."""
        lower, diagonal = Rows(*(np.zeros(part.shape, part.dtype) for part in self)), np.zeros(len(self.starts) - 1)
        _split(self, lower, diagonal)
        return lower, diagonal


@kernel()
def _split(whole: Rows, lower: Rows, diagonal: np.ndarray) -> None:
    count = 0
    for row in range(len(diagonal)):
        for entry in range(whole.starts[row], whole.starts[row + 1]):
            if whole.columns[entry] < row:
                lower.columns[count], lower.entries[count] = whole.columns[entry], whole.entries[entry]
                count += 1
            elif whole.columns[entry] == row:
                diagonal[row] += whole.entries[entry].real
        lower.starts[row + 1] = count


@kernel(inline="always")
def _add_real_row(rows: Rows, row: int, work: np.ndarray, source: int, total: Lanes) -> Lanes:
    """`total` plus one row of the matrix times the vector that begins at `source`."""
    starts, columns, entries = rows
    for entry in range(starts[np.uint64(row)], starts[np.uint64(row + 1)]):
        if len(starts) > LONG_VECTOR:
            prefetch(work, source + columns[entry + np.uint64(ENTRIES_AHEAD)])
        total = total + entries[entry] * load(work, source + columns[entry])
    return total


@kernel(inline="always")
def _add_complex_row(
    rows: Rows, row: int, work: np.ndarray, source: int, real: Lanes, imag: Lanes
) -> tuple[Lanes, Lanes]:
    starts, columns, entries = rows
    for entry in range(starts[np.uint64(row)], starts[np.uint64(row + 1)]):
        if len(starts) > LONG_VECTOR:
            later = source + 2 * np.int64(columns[entry + np.uint64(ENTRIES_AHEAD)])
            prefetch(work, later)
            prefetch(work, later + 1)
        value, there = entries[entry], source + 2 * np.int64(columns[entry])
        other_real, other_imag = load(work, there), load(work, there + 1)
        real = real + (value.real * other_real - value.imag * other_imag)
        imag = imag + (value.real * other_imag + value.imag * other_real)
    return real, imag


@kernel(inline="always")
def _if_positive(form: Lanes, length: Lanes) -> Lanes:
    """p† M p, or NaN if in some lane it is too small for this |p|²."""
    is_positive = True
    for lane in range(WIDTH):
        is_positive &= form[lane] >= SMALLEST_EIGENVALUE * length[lane]
    return form if is_positive else spread(np.nan)


class RealSparse(NamedTuple):
    """p† M p needs only the lower triangle, whose entries of p are ready. So one pass makes both p and its norm."""

    whole: Rows  # 2 M
    lower: Rows  # 2 M below the diagonal
    diagonal: np.ndarray  # of M

    def hop(self, side: int, work: np.ndarray, keep: Lanes) -> Lanes:
        whole, lower, diagonal = self
        size, norm, length = len(diagonal), spread(0.0), spread(0.0)
        if side == 0:
            for row in range(size):
                prefetch(work, row + ROWS_AHEAD)
                value = _add_real_row(whole, row, work, size, keep * load(work, row))
                store(work, row, value)
                norm = norm + value * value
            return norm
        for row in range(size):
            prefetch(work, row + ROWS_AHEAD)
            prefetch(work, size + row + ROWS_AHEAD)
            value = 2.0 * load(work, row) + keep * load(work, size + row)
            store(work, size + row, value)
            norm = norm + value * _add_real_row(lower, row, work, size, diagonal[row] * value)
            length = length + value * value
        return _if_positive(norm, length)


class ComplexSparse(NamedTuple):
    """The same, with two rows of `work` for each entry."""

    whole: Rows
    lower: Rows
    diagonal: np.ndarray

    def hop(self, side: int, work: np.ndarray, keep: Lanes) -> Lanes:
        whole, lower, diagonal = self
        size, norm, length = len(diagonal), spread(0.0), spread(0.0)
        if side == 0:
            return _complex_hop(whole, work, 2 * size, 0, keep)
        for row in range(size):
            here = 2 * (size + row)
            real = 2.0 * load(work, 2 * row) + keep * load(work, here)
            imag = 2.0 * load(work, 2 * row + 1) + keep * load(work, here + 1)
            store(work, here, real)
            store(work, here + 1, imag)
            sums = _add_complex_row(lower, row, work, 2 * size, diagonal[row] * real, diagonal[row] * imag)
            norm = norm + (real * sums[0] + imag * sums[1])
            length = length + (real * real + imag * imag)
        return _if_positive(norm, length)


@kernel(inline="always")
def _complex_hop(rows: Rows, work: np.ndarray, source: int, target: int, keep: Lanes) -> Lanes:
    """x[target] ← rows x[source] + keep x[target]. Returns its squared norm."""
    norm = 0.0 * keep
    for row in range(len(rows.starts) - 1):
        here = target + 2 * row
        real, imag = _add_complex_row(rows, row, work, source, keep * load(work, here), keep * load(work, here + 1))
        store(work, here, real)
        store(work, here + 1, imag)
        norm = norm + (real * real + imag * imag)
    return norm


class SparseRoot(NamedTuple):
    """For a square, complex B that is known. It keeps the digits of small singular values, which B†B would lose."""

    root: Rows  # 2 B
    adjoint: Rows  # 2 B†

    def hop(self, side: int, work: np.ndarray, keep: Lanes) -> Lanes:
        half = len(work) // 2
        return _complex_hop(self.root if side else self.adjoint, work, (1 - side) * half, side * half, keep)


_PRODUCTS: WeakValueDictionary[int, Callable[[np.ndarray], np.ndarray]] = WeakValueDictionary()


def _multiply(number: int, work: np.ndarray) -> None:
    _, direction, product = np.split(work, 3)
    product[:] = _PRODUCTS[number](direction)


class PythonProduct(NamedTuple):
    """Leaves M p to a Python function. `work` has three parts: r, p and M p."""

    number: int  # stands for the function, which a kernel cannot hold

    @classmethod
    def of(cls, product: Callable[[np.ndarray], np.ndarray]) -> "PythonProduct":
        """`product` maps rows of lanes to rows of lanes. The caller must keep it alive."""
        _PRODUCTS[id(product)] = product
        return cls(id(product))

    def hop(self, side: int, work: np.ndarray, keep: Lanes) -> Lanes:
        size, norm, length = len(work) // 3, spread(0.0), spread(0.0)
        for row in range(size):
            value = 2.0 * load(work, (2 - 2 * side) * size + row) + keep * load(work, side * size + row)
            store(work, side * size + row, value)
            length = length + value * value
        if side == 0:
            return length
        _call_python(self.number, work)
        for row in range(size):
            norm = norm + load(work, size + row) * load(work, 2 * size + row)
        return _if_positive(norm, length)


@kernel()
def _call_python(number: int, work: np.ndarray) -> None:
    with objmode():
        _multiply(number, work)
