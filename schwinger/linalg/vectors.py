"""Building blocks for numba intrinsics that emit LLVM vector instructions, where the loop vectoriser finds none.

LLVM lowers a vector of any width to the registers that the processor has.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_CACHE_LINE = 64


def aligned_zeros(count: int) -> np.ndarray:
    """`count` doubles that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(count + _CACHE_LINE // 8)
    return spare[-spare.ctypes.data % _CACHE_LINE // 8 :][:count]


class RegisterType(types.Type):
    """A numba type for values of an LLVM type, which kernels pass around in registers. Make each at import."""

    def __init__(self, name: str, llvm_type: ir.Type) -> None:
        super().__init__(name=name)
        _LLVM_TYPES[name] = llvm_type


_LLVM_TYPES: dict[str, ir.Type] = {}
register_model(RegisterType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_TYPES[kind.name]))


def array_data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """The pointer to an array's first element."""
    return context.make_array(array_type)(context, builder, array).data


def _vector_pointer(builder: Any, data: Any, offset: Any, vector: ir.VectorType) -> Any:
    offset = cgutils.intp_t(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def load_vector(builder: Any, data: Any, offset: Any, vector: ir.VectorType) -> Any:
    """The `vector` that starts `offset` elements after the pointer `data`. The offset is an int or an LLVM value."""
    return builder.load(_vector_pointer(builder, data, offset, vector), align=4, typ=vector)


def store_vector(builder: Any, data: Any, offset: Any, value: Any) -> None:
    builder.store(value, _vector_pointer(builder, data, offset, value.type), align=4)


def shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    """The elements `order` of the two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(cgutils.int32_t, len(order))(list(order)))


def broadcast(builder: Any, number: Any, width: int) -> Any:
    """A vector of `width` copies of the number."""
    first = builder.insert_element(ir.VectorType(number.type, width)(None), number, cgutils.int32_t(0))
    return shuffle(builder, first, first, [0] * width)


def transposed(builder: Any, rows: Sequence[Any]) -> list[Any]:
    """The columns of a 4 x 4 matrix, from its rows."""
    a, b, c, d = rows
    halves = [[shuffle(builder, *two, order) for two in ((a, c), (b, d))] for order in ((0, 1, 4, 5), (2, 3, 6, 7))]
    return [shuffle(builder, left, right, order) for left, right in halves for order in ((0, 4, 2, 6), (1, 5, 3, 7))]


@intrinsic
def transpose(_: Any, target: Any, target_rows: Any, source: Any, source_rows: Any) -> Any:
    """In a kernel: target[target_rows[i] + j] = source[source_rows[j] + i] for i, j < 4.

    Both arrays are contiguous float64 and indexed as if flat, without checks. The rows are tuples of four offsets.
    """
    if any(array.layout != "C" or array.dtype != types.float64 for array in (target, source)):
        return None  # numba then refuses to compile the call

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        into, out_of = (
            array_data(context, builder, target, arguments[0]),
            array_data(context, builder, source, arguments[2]),
        )
        row = ir.VectorType(ir.DoubleType(), 4)
        rows = [load_vector(builder, out_of, start, row) for start in cgutils.unpack_tuple(builder, arguments[3])]
        for start, column in zip(cgutils.unpack_tuple(builder, arguments[1]), transposed(builder, rows), strict=True):
            store_vector(builder, into, start, column)

    return types.void(target, target_rows, source, source_rows), generate
