"""4 x 4 complex tiles that kernels keep in vector registers.

A tile is eight vectors of four doubles: each column's real parts and then its imaginary parts. The operations are
written as LLVM vector instructions, because no loop vectoriser keeps a block in registers.
"""

from collections.abc import Callable, Sequence
from itertools import combinations, product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from schwinger.linalg.vectors import RegisterType, array_data, broadcast, load_vector, shuffle, store_vector, transposed

TILE = 4
TILE_DOUBLES = 2 * TILE * TILE
_VECTOR = ir.VectorType(ir.DoubleType(), TILE)
_VECTORS = ir.ArrayType(_VECTOR, 2 * TILE)
_TILE_TYPE = RegisterType("Tile", _VECTORS)
_ZERO_COLUMN = [_VECTOR(None)] * 2


def _address(context: Any, builder: Any, array_type: Any, array: Any, tile: Any) -> Any:
    data = array_data(context, builder, array_type, array)
    return builder.gep(data, [builder.mul(tile, tile.type(TILE_DOUBLES))], inbounds=True)


def _columns(builder: Any, tile: Any) -> list[list[Any]]:
    vectors = cgutils.unpack_tuple(builder, tile)
    return [vectors[2 * k : 2 * k + 2] for k in range(TILE)]


def _packed(builder: Any, columns: Sequence[Sequence[Any]]) -> Any:
    return cgutils.pack_array(builder, [vector for column in columns for vector in column])


def _multiply_add(builder: Any, c: list[Any], sign: int, a: list[Any], b: list[Any], conjugate: bool) -> list[Any]:
    """c + sign a b, or c + sign a b*, where each is a vector of real parts and one of imaginary parts."""
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    fused, c = cgutils.get_or_insert_function(builder.module, signature, "llvm.fmuladd.v4f64"), list(c)
    for b_part, a_part in product(range(2), repeat=2):
        is_negative = (sign < 0) ^ bool(a_part and b_part) ^ bool(conjugate and b_part)
        factor = builder.fneg(a[a_part]) if is_negative else a[a_part]
        c[a_part ^ b_part] = builder.call(fused, [factor, b[b_part], c[a_part ^ b_part]])
    return c


@intrinsic
def zero(_typing: Any) -> Any:
    return _TILE_TYPE(), lambda *_: _VECTORS(None)


@intrinsic
def identity(_typing: Any) -> Any:
    vectors = [_VECTOR([float(k == 2 * row) for row in range(TILE)]) for k in range(2 * TILE)]
    return _TILE_TYPE(), lambda *_: _VECTORS(vectors)


@intrinsic
def load(_typing: Any, tiles: Any, _number: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, tiles, *arguments)
        return cgutils.pack_array(builder, [load_vector(builder, address, k * TILE, _VECTOR) for k in range(2 * TILE)])

    return _TILE_TYPE(tiles, types.int64), generate


@intrinsic
def store(_typing: Any, tiles: Any, _number: Any, _tile: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = _address(context, builder, tiles, *arguments[:2])
        for k, vector in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            store_vector(builder, address, k * TILE, vector)

    return types.none(tiles, types.int64, _TILE_TYPE), generate


@intrinsic
def adjoint(_typing: Any, _tile: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        real, imaginary = (transposed(builder, part) for part in zip(*_columns(builder, arguments[0]), strict=True))
        return _packed(builder, list(zip(real, map(builder.fneg, imaginary), strict=True)))

    return _TILE_TYPE(_TILE_TYPE), generate


@intrinsic
def mean(_typing: Any, _first: Any, _second: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, tile) for tile in arguments), strict=True)
        return cgutils.pack_array(builder, [builder.fmul(builder.fadd(*pair), _VECTOR([0.5] * TILE)) for pair in pairs])

    return _TILE_TYPE(_TILE_TYPE, _TILE_TYPE), generate


def _product(sign: int, is_adjoint: bool, steps: Sequence[tuple[int, ...]]) -> Callable[..., Any]:
    """The operation (C, [A,] tiles, b) that does C[:, j] += sign A[:, k] B[k, j] for each (k, j) of `steps` in turn.

    B is tiles[b] or its adjoint. Without an A, it is C as it stands at each step.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *operands, tiles, number = arguments
        columns = [_columns(builder, tile) for tile in operands]
        address, c, a = _address(context, builder, signature.args[-2], tiles, number), columns[0], columns[-1]
        for k, j in steps:
            row, column = (j, k) if is_adjoint else (k, j)
            places = (cgutils.int32_t((2 * column + part) * TILE + row) for part in range(2))
            b = [broadcast(builder, builder.load(builder.gep(address, [place])), TILE) for place in places]
            c[j] = _multiply_add(builder, c[j], sign, a[k], b, is_adjoint)
        return _packed(builder, c)

    if any(k == j for k, j in steps):
        return intrinsic(lambda _, c, a, tiles, b: (_TILE_TYPE(c, a, tiles, types.int64), generate))
    return intrinsic(lambda _, c, tiles, b: (_TILE_TYPE(c, tiles, types.int64), generate))


minus_product = _product(-1, False, list(product(range(TILE), repeat=2)))
minus_product_adjoint = _product(-1, True, list(product(range(TILE), repeat=2)))
plus_product_diagonal = _product(1, False, [(k, k) for k in range(TILE)])
# C B⁻¹ and C B^-† by substitution, where B is the tile's lower triangle with ones on the diagonal.
over_lower = _product(-1, False, list(combinations(reversed(range(TILE)), 2)))
over_lower_adjoint = _product(-1, True, list(combinations(range(TILE), 2)))


@intrinsic
def eliminate(_typing: Any, lower_triangles: Any) -> Any:
    """For A = L D R†, from the lower triangles of (A, A†), the tiles of (L, R) with (D⁻¹, D^-†) on their diagonals.

    A Hermitian A comes as (A,). Both sides must use the very same pivot, and a Hermitian one must be real: a
    difference left by rounding would grow from each pivot to the next.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sides = [_columns(builder, tile) for tile in cgutils.unpack_tuple(builder, arguments[0])]
        results: list[list[Any]] = [[] for _ in sides]

        def entry(column: list[Any], row: int) -> list[Any]:
            return [shuffle(builder, part, part, [row] * TILE) for part in column]

        for j in range(TILE):
            pivot = entry(sides[0][j], j)
            if len(sides) == 1:
                inverses = [[builder.fdiv(_VECTOR([1.0] * TILE), pivot[0]), _VECTOR(None)]]
            else:
                norm = _multiply_add(builder, _ZERO_COLUMN, 1, pivot, pivot, True)[0]
                real, imaginary = (builder.fdiv(part, norm) for part in pivot)
                inverses = [[real, builder.fneg(imaginary)], [real, imaginary]]
            for side, other, inverse, result in zip(sides, sides[::-1], inverses, results, strict=True):
                lower = _multiply_add(builder, _ZERO_COLUMN, 1, side[j], inverse, False)
                for k in range(j + 1, TILE):
                    side[k] = _multiply_add(builder, side[k], -1, lower, entry(other[j], k), True)
                order = [row + TILE * (row == j) for row in range(TILE)]
                result.append([shuffle(builder, *parts, order) for parts in zip(lower, inverse, strict=True)])
        return context.make_tuple(builder, lower_triangles, [_packed(builder, result) for result in results])

    return lower_triangles(lower_triangles), generate
