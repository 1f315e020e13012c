"""Sparse Cholesky factorisation M = L L† of the even block, in 4 x 4 complex tiles that stay in vector registers.

A tile is eight vectors of four doubles. The few operations on tiles are written as LLVM vector instructions,
because no loop vectoriser keeps a block in registers; LLVM lowers them for whatever processor it meets.
The place of each diagonal tile of L holds its inverse W, so that a triangular solve is one more product.
"""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from schwinger.jit import kernel
from schwinger.linalg.tiling import TILE, TILE_DOUBLES, Plan, make_plan
from schwinger.linalg.vectors import (
    RegisterType,
    aligned_zeros,
    array_data,
    broadcast,
    load_vector,
    store_vector,
    transposed,
)

_VECTOR = ir.VectorType(ir.DoubleType(), TILE)
_VECTORS = ir.ArrayType(_VECTOR, 2 * TILE)
_TILE_TYPE = RegisterType("Tile", _VECTORS)


def _address(context: Any, builder: Any, array_type: Any, array: Any, tile: Any) -> Any:
    data = array_data(context, builder, array_type, array)
    return builder.gep(data, [builder.mul(tile, tile.type(TILE_DOUBLES))], inbounds=True)


@intrinsic
def _zero(_typing: Any) -> Any:
    return _TILE_TYPE(), lambda *_: _VECTORS(None)


@intrinsic
def _load(_typing: Any, tiles: Any, _number: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, tiles, *arguments)
        vectors = [load_vector(builder, address, k * TILE, _VECTOR) for k in range(2 * TILE)]
        return cgutils.pack_array(builder, vectors)

    return _TILE_TYPE(tiles, types.int64), generate


@intrinsic
def _store(_typing: Any, tiles: Any, _number: Any, _tile: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = _address(context, builder, tiles, *arguments[:2])
        for k, vector in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            store_vector(builder, address, k * TILE, vector)

    return types.none(tiles, types.int64, _TILE_TYPE), generate


@intrinsic
def _adjoint(_typing: Any, _tile: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, arguments[0])
        vectors[::2] = transposed(builder, vectors[::2])
        vectors[1::2] = [builder.fneg(vector) for vector in transposed(builder, vectors[1::2])]
        return cgutils.pack_array(builder, vectors)

    return _TILE_TYPE(_TILE_TYPE), generate


def _product(sign: int, adjoint: bool, triangular: bool = False) -> Callable[..., Any]:
    """The operation (C, A, tiles, b) → C + sign A B, with B = tiles[b] or its adjoint."""

    @intrinsic
    def operation(_typing: Any, _c: Any, _a: Any, tiles: Any, _b: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            c, a = (cgutils.unpack_tuple(builder, tile) for tile in arguments[:2])
            address = _address(context, builder, tiles, *arguments[2:])
            multiply_add = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), "llvm.fmuladd.v4f64"
            )
            for k, b_part, j in np.ndindex(TILE, 2, TILE):
                row, column = (j, k) if adjoint else (k, j)
                if triangular and (row < column or (row == column and b_part)):
                    continue
                value = builder.load(builder.gep(address, [ir.IntType(32)((2 * column + b_part) * TILE + row)]))
                spread = broadcast(builder, value, TILE)
                for a_part in range(2):
                    is_negative = (sign < 0) ^ bool(a_part and b_part) ^ bool(adjoint and b_part)
                    factor = builder.fneg(a[2 * k + a_part]) if is_negative else a[2 * k + a_part]
                    target = 2 * j + (a_part ^ b_part)
                    c[target] = builder.call(multiply_add, [factor, spread, c[target]])
            return cgutils.pack_array(builder, c)

        return _TILE_TYPE(_TILE_TYPE, _TILE_TYPE, tiles, types.int64), generate

    return operation


_minus_product = _product(-1, adjoint=False)
_minus_product_adjoint = _product(-1, adjoint=True)
_plus_product_lower = _product(1, adjoint=False, triangular=True)
_plus_product_lower_adjoint = _product(1, adjoint=True, triangular=True)


@kernel(fastmath={"contract"})
def _invert_diagonal_tile(tiles: np.ndarray, number: np.int64) -> float:
    """Replace the lower triangle of a Hermitian tile by the inverse of its Cholesky factor.

    Returns its determinant, or NaN if it is not positive. The square roots come last, off the chain of pivots.
    """

    def get(row: int, column: int) -> complex:
        at = np.uint64(number * TILE_DOUBLES + 2 * TILE * column + row)
        return complex(tiles[at], tiles[at + np.uint64(TILE)])

    def put(row: int, column: int, value: complex, scale: float) -> None:
        at = np.uint64(number * TILE_DOUBLES + 2 * TILE * column + row)
        tiles[at], tiles[at + np.uint64(TILE)] = value.real * scale, value.imag * scale

    def over(value: complex, pivot: float) -> complex:
        inverse = 1 / pivot
        return complex(value.real * inverse, value.imag * inverse)

    def square(value: complex, pivot: float) -> float:
        return (value.real * value.real + value.imag * value.imag) * (1 / pivot)

    d0, a10, a20, a30 = get(0, 0).real, get(1, 0), get(2, 0), get(3, 0)
    l10, l20, l30 = over(a10, d0), over(a20, d0), over(a30, d0)
    d1 = get(1, 1).real - square(a10, d0)
    a21, a31 = get(2, 1) - l20 * a10.conjugate(), get(3, 1) - l30 * a10.conjugate()
    l21, l31 = over(a21, d1), over(a31, d1)
    d2 = get(2, 2).real - square(a20, d0) - square(a21, d1)
    a32 = get(3, 2) - l30 * a20.conjugate() - l31 * a21.conjugate()
    l32 = over(a32, d2)
    d3 = get(3, 3).real - square(a30, d0) - square(a31, d1) - square(a32, d2)

    s0, s1, s2, s3 = math.sqrt(1 / d0), math.sqrt(1 / d1), math.sqrt(1 / d2), math.sqrt(1 / d3)
    w20, w31 = l21 * l10 - l20, l32 * l21 - l31
    _store(tiles, number, _zero())
    put(0, 0, 1 + 0j, s0)
    put(1, 0, -l10, s1)
    put(1, 1, 1 + 0j, s1)
    put(2, 0, w20, s2)
    put(2, 1, -l21, s2)
    put(2, 2, 1 + 0j, s2)
    put(3, 0, l31 * l10 - l32 * w20 - l30, s3)
    put(3, 1, w31, s3)
    put(3, 2, -l32, s3)
    put(3, 3, 1 + 0j, s3)
    return d0 * d1 * d2 * d3 if d0 > 0 and d1 > 0 and d2 > 0 and d3 > 0 else math.nan


@kernel()
def _factorise(diagonal: float, values: np.ndarray, tiles: np.ndarray, plan: Plan) -> float:
    """L_IJ = (M_IJ - Σ_K L_IK L_JK†) W_J†, row by row. Returns log det M."""
    _, row_start, column, run_start, runs, coupling_start, couplings = plan
    log_det = 0.0
    for row in range(len(row_start) - 1):
        first, last = np.int64(row_start[row]), np.int64(row_start[row + 1]) - 1
        for tile in range(first, last + 1):
            _store(tiles, tile, _zero())
        for k in range(TILE):
            is_padding = row * TILE + k >= values.shape[1] // 4
            tiles[np.uint64(last * TILE_DOUBLES + (2 * TILE + 1) * k)] = 1.0 if is_padding else diagonal
        for entry in range(coupling_start[row], coupling_start[row + 1]):
            source, at, side = np.uint64(couplings[entry, 0]), np.uint64(couplings[entry, 1]), couplings[entry, 2]
            tiles[at] += (2 - side * side) * values[0, source]
            tiles[at + np.uint64(TILE)] += side * values[1, source]

        for tile in range(first, last + 1):
            total = _load(tiles, tile)
            for run in range(run_start[np.uint64(tile)], run_start[np.uint64(tile + 1)]):
                a, b = np.int64(runs[run, 0]), np.int64(runs[run, 1])
                for k in range(np.int64(runs[run, 2])):
                    total = _minus_product_adjoint(total, _load(tiles, a + k), tiles, b + k)
            if tile < last:
                pivot = np.int64(row_start[np.uint64(column[np.uint64(tile)] + 1)]) - 1
                total = _plus_product_lower_adjoint(_zero(), total, tiles, pivot)
            _store(tiles, tile, total)
        log_det += math.log(_invert_diagonal_tile(tiles, last))
    return log_det


@kernel()
def _invert_selected(values: np.ndarray, inverse: np.ndarray, tiles: np.ndarray, plan: Plan) -> float:
    """Z = M⁻¹ on the pattern of L (Takahashi's equations): the factorisation's products in reverse order.

    Z L = L^-† gives Z_IJ = (δ_IJ W_J† - Σ_(K>J) Z_IK L_KJ) W_J. `inverse` must be zero, and is left so.
    Writes Z at the couplings to `values` and returns Tr Z.
    """
    _, row_start, column, run_start, runs, coupling_start, couplings = plan
    trace = 0.0
    spare = len(column)
    for row in range(len(row_start) - 2, -1, -1):
        first, last = np.int64(row_start[row]), np.int64(row_start[row + 1]) - 1
        _store(inverse, spare, _adjoint(_load(tiles, last)))
        for k in range(TILE_DOUBLES):
            inverse[np.uint64(last * TILE_DOUBLES + k)] += inverse[np.uint64(spare * TILE_DOUBLES + k)]

        for tile in range(last, first - 1, -1):
            pivot = np.int64(row_start[np.uint64(column[np.uint64(tile)] + 1)]) - 1
            z = _plus_product_lower(_zero(), _load(inverse, tile), tiles, pivot)
            _store(inverse, tile, z)
            z_adjoint = _adjoint(z)
            for run in range(run_start[np.uint64(tile)], run_start[np.uint64(tile + 1)]):
                a, b = np.int64(runs[run, 0]), np.int64(runs[run, 1])
                for k in range(np.int64(runs[run, 2])):
                    _store(inverse, a + k, _minus_product(_load(inverse, a + k), z, tiles, b + k))
                    if tile < last:
                        _store(inverse, b + k, _minus_product(_load(inverse, b + k), z_adjoint, tiles, a + k))
            if tile < last:
                _store(inverse, pivot, _minus_product(_load(inverse, pivot), z_adjoint, tiles, tile))

        for k in range(min(TILE, values.shape[1] // 4 - row * TILE)):
            trace += inverse[np.uint64(last * TILE_DOUBLES + (2 * TILE + 1) * k)]
        for entry in range(coupling_start[row], coupling_start[row + 1]):
            source, at, side = np.uint64(couplings[entry, 0]), np.uint64(couplings[entry, 1]), couplings[entry, 2]
            values[0, source], values[1, source] = inverse[at], side * inverse[at + np.uint64(TILE)]
        for tile in range(first, last + 1):
            _store(inverse, tile, _zero())
    return trace


@kernel()
def _solve(vectors: np.ndarray, work: np.ndarray, tiles: np.ndarray, plan: Plan) -> None:
    """Overwrite the columns of `vectors` with M⁻¹ times them, four at a time as the rows of X† = B† L^-† L⁻¹."""
    position, row_start, column = plan[:3]
    rows = len(row_start) - 1
    for start in range(0, vectors.shape[1], TILE):
        width = min(TILE, vectors.shape[1] - start)
        for row in range(rows):
            _store(work, row, _zero())
        for site in range(len(position)):
            for k in range(width):
                value, at = vectors[site, np.uint64(start + k)], np.uint64(2 * TILE * position[site] + k)
                work[at], work[at + np.uint64(TILE)] = value.real, -value.imag

        for row in range(rows):
            last = np.int64(row_start[row + 1]) - 1
            total = _load(work, row)
            for tile in range(np.int64(row_start[row]), last):
                total = _minus_product_adjoint(total, _load(work, column[np.uint64(tile)]), tiles, tile)
            _store(work, row, _plus_product_lower_adjoint(_zero(), total, tiles, last))
        for row in range(rows - 1, -1, -1):
            last = np.int64(row_start[row + 1]) - 1
            solved = _plus_product_lower(_zero(), _load(work, row), tiles, last)
            _store(work, row, solved)
            for tile in range(np.int64(row_start[row]), last):
                other = column[np.uint64(tile)]
                _store(work, other, _minus_product(_load(work, other), solved, tiles, tile))

        for site in range(len(position)):
            for k in range(width):
                at = np.uint64(2 * TILE * position[site] + k)
                vectors[site, np.uint64(start + k)] = complex(work[at], -work[at + np.uint64(TILE)])


@lru_cache(maxsize=4)
def _spare_memory(shape: tuple[int, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
    """The tiles of factors that are no longer in use. Fresh memory would cost a page fault for every 16 tiles."""
    return []


class Cholesky:
    """The factor of M = diagonal + F + F†, with F as in `Plan`. Its `log_det` is NaN if M is not positive."""

    def __init__(self, shape: tuple[int, ...], diagonal: float, couplings: np.ndarray) -> None:
        self._plan, self._spare = make_plan(shape), _spare_memory(shape)
        try:
            self._tiles, self._inverse = self._spare.pop()
        except IndexError:  # the inverse takes no memory until it is first written
            self._tiles, self._inverse = (aligned_zeros((len(self._plan.column) + 1) * TILE_DOUBLES) for _ in range(2))
        self.log_det = _factorise(diagonal, couplings, self._tiles, self._plan)

    def __del__(self) -> None:
        self._spare.append((self._tiles, self._inverse))

    @cached_property
    def selected_inverse(self) -> tuple[float, np.ndarray]:
        """Tr M⁻¹, and M⁻¹ at the places of F."""
        values = np.empty((2, len(self._plan.couplings)))
        return _invert_selected(values, self._inverse, self._tiles, self._plan), values

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """M⁻¹ times the columns of `vectors`."""
        solution = np.array(vectors, dtype=np.complex128, order="C")
        _solve(solution, aligned_zeros(len(self._plan.row_start) * TILE_DOUBLES), self._tiles, self._plan)
        return solution
