"""Sparse Cholesky factorisation M = L L† of the even block, in 4 x 4 complex tiles that stay in vector registers.

A tile is eight vectors of four doubles. The few operations on tiles are written as LLVM vector instructions,
because no loop vectoriser keeps a block in registers; LLVM lowers them for whatever processor it meets.
The place of each diagonal tile of L holds its inverse W, so that a triangular solve is one more product.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from schwinger.jit import kernel
from schwinger.linalg.tiling import TILE, TILE_DOUBLES, make_plan

_VECTOR = ir.VectorType(ir.DoubleType(), TILE)
_VECTORS = ir.ArrayType(_VECTOR, 2 * TILE)


class _TileType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Tile")


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile_type: _TileType) -> None:
        super().__init__(manager, tile_type, _VECTORS)


_TILE_TYPE = _TileType()


def _address(context: Any, builder: Any, array_type: Any, array: Any, tile: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [builder.mul(tile, tile.type(TILE_DOUBLES))], inbounds=True)


def _vector_address(builder: Any, address: Any, number: int) -> Any:
    return builder.bitcast(builder.gep(address, [ir.IntType(32)(number * TILE)]), _VECTOR.as_pointer())


def _shuffle(builder: Any, pair: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(*pair, ir.VectorType(ir.IntType(32), TILE)(lanes))


@intrinsic
def _zero(_typing: Any) -> Any:
    return _TILE_TYPE(), lambda *_: _VECTORS(None)


@intrinsic
def _load(_typing: Any, tiles: Any, _number: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, tiles, *arguments)
        vectors = [builder.load(_vector_address(builder, address, k), align=8) for k in range(2 * TILE)]
        return cgutils.pack_array(builder, vectors)

    return _TILE_TYPE(tiles, types.int64), generate


@intrinsic
def _store(_typing: Any, tiles: Any, _number: Any, _tile: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = _address(context, builder, tiles, *arguments[:2])
        for k, vector in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            builder.store(vector, _vector_address(builder, address, k), align=8)

    return types.none(tiles, types.int64, _TILE_TYPE), generate


@intrinsic
def _adjoint(_typing: Any, _tile: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vectors = cgutils.unpack_tuple(builder, arguments[0])
        for part in range(2):
            a, b, c, d = vectors[part::2]
            pairs = [[_shuffle(builder, two, [k, k + 4, k + 2, k + 6]) for two in ((a, b), (c, d))] for k in (0, 1)]
            vectors[part::2] = [_shuffle(builder, two, [k, k + 1, k + 4, k + 5]) for k in (0, 2) for two in pairs]
        vectors[1::2] = [builder.fneg(vector) for vector in vectors[1::2]]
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
                lane = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
                spread = _shuffle(builder, (lane, lane), [0] * TILE)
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
def _factorise(
    diagonal: float,
    values: np.ndarray,
    tiles: np.ndarray,
    row_start: np.ndarray,
    column: np.ndarray,
    run_start: np.ndarray,
    runs: np.ndarray,
    coupling_start: np.ndarray,
    couplings: np.ndarray,
) -> float:
    """L_IJ = (M_IJ - Σ_K L_IK L_JK†) W_J†, row by row. Returns log det M."""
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
def _invert_selected(
    values: np.ndarray,
    inverse: np.ndarray,
    tiles: np.ndarray,
    row_start: np.ndarray,
    column: np.ndarray,
    run_start: np.ndarray,
    runs: np.ndarray,
    coupling_start: np.ndarray,
    couplings: np.ndarray,
) -> float:
    """Z = M⁻¹ on the pattern of L (Takahashi's equations): the factorisation's products in reverse order.

    Z L = L^-† gives Z_IJ = (δ_IJ W_J† - Σ_(K>J) Z_IK L_KJ) W_J. `inverse` must be zero, and is left so.
    Writes Z at the couplings to `values` and returns Tr Z.
    """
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
def _solve(
    vectors: np.ndarray,
    work: np.ndarray,
    tiles: np.ndarray,
    position: np.ndarray,
    row_start: np.ndarray,
    column: np.ndarray,
) -> None:
    """Overwrite the columns of `vectors` with M⁻¹ times them, four at a time as the rows of X† = B† L^-† L⁻¹."""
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


def _aligned_tiles(count: int) -> np.ndarray:
    """Zeroed tiles that start on a cache line."""
    doubles = np.zeros(count * TILE_DOUBLES + 8)
    return doubles[-doubles.ctypes.data % 64 // 8 :]


class Cholesky:
    """The plan and the memory for one lattice shape. Hold `lock` from `factorise` to the last use of the factor."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.lock = Lock()
        self._plan = make_plan(shape)
        self._indices = self._plan[1:]
        self._factor = _aligned_tiles(len(self._plan.column))
        self._inverse = _aligned_tiles(len(self._plan.column) + 1)  # takes no memory until it is first written

    def factorise(self, diagonal: float, couplings: np.ndarray) -> float:
        """log det M for M = diagonal + F + F†, or NaN if M is not positive. `couplings` holds F as in stencil.py."""
        return _factorise(diagonal, couplings, self._factor, *self._indices)

    def selected_inverse(self) -> tuple[float, np.ndarray]:
        """Tr M⁻¹, and M⁻¹ at the places of F."""
        values = np.empty((2, len(self._plan.couplings)))
        return _invert_selected(values, self._inverse, self._factor, *self._indices), values

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """M⁻¹ times the columns of `vectors`."""
        solution = np.array(vectors, dtype=np.complex128, order="C")
        work = _aligned_tiles(len(self._plan.row_start))
        _solve(solution, work, self._factor, self._plan.position, self._plan.row_start, self._plan.column)
        return solution


@lru_cache(maxsize=4)
def cholesky_for(shape: tuple[int, int]) -> Cholesky:
    return Cholesky(shape)
