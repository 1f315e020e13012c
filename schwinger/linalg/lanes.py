"""Lanes: a cache line of doubles, or of singles, as one value in a kernel.

Lanes have + - * / with each other and with numbers of their precision, and `value[lane]` reads one. `load` and
`store` also take a flat array, whose rows are numbers, so that the same kernel serves WIDTH vectors or one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from schwinger.linalg.vectors import RegisterType, aligned_zeros, array_data, broadcast, load_vector, store_vector

WIDTH, SINGLE_WIDTH = 8, 16
Lanes = Any  # the type exists only inside kernels
_LANES = {
    types.float64: RegisterType("double_lanes", ir.VectorType(ir.DoubleType(), WIDTH)),
    types.float32: RegisterType("single_lanes", ir.VectorType(ir.FloatType(), SINGLE_WIDTH)),
}


def zero_rows(count: int) -> np.ndarray:
    """`count` rows of lanes, each of which fills one cache line."""
    return aligned_zeros(count * WIDTH).reshape(count, WIDTH)


def _row_type(rows: types.Array) -> types.Type:
    return _LANES[rows.dtype] if rows.ndim == 2 else rows.dtype


def _place(context: Any, builder: Any, rows: types.Array, arguments: Any) -> tuple[Any, Any]:
    width = getattr(context.get_value_type(_row_type(rows)), "count", 1)
    return array_data(context, builder, rows, arguments[0]), builder.mul(arguments[1], arguments[1].type(width))


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """`rows[row]` of a contiguous array, without checks."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return load_vector(builder, *_place(context, builder, rows, arguments), context.get_value_type(_row_type(rows)))

    return _row_type(rows)(rows, types.intp), generate


@intrinsic
def store(_: Any, rows: Any, row: Any, value: Any) -> Any:
    """`rows[row] = value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        store_vector(builder, *_place(context, builder, rows, arguments), arguments[2])

    return types.none(rows, types.intp, _row_type(rows)), generate


@intrinsic
def prefetch(_: Any, rows: Any, row: Any) -> Any:
    """Ask the processor to bring `rows[row]` into its cache. It changes no result, and the row need not exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, offset = _place(context, builder, rows, arguments)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        options = [cgutils.int32_t(value) for value in (0, 3, 1)]  # for reading, into every level, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *options)])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *options])

    return types.none(rows, types.intp), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return broadcast(builder, arguments[0], context.get_value_type(_LANES[number]).count)

    return _LANES[number](number), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str, number: types.Type, lanes: types.Type) -> None:
    operands = [(lanes, lanes), (lanes, number), (number, lanes)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(lanes)
        vectors = [each if each.type == vector else broadcast(builder, each, vector.count) for each in arguments]
        return getattr(builder, instruction)(*vectors, flags=("contract",))  # allows fused multiply-adds

    type_callable(operation)(lambda context: lambda left, right: lanes if (left, right) in operands else None)
    for pair in operands:
        lower_builtin(operation, *pair)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _number, _lanes in _LANES.items():
        _define(getattr(operator, _name), _instruction, _number, _lanes)
_NUMBERS = {lanes: number for number, lanes in _LANES.items()}
type_callable(operator.getitem)(lambda context: lambda value, lane: _NUMBERS.get(value))
lower_builtin(operator.getitem, RegisterType, types.Integer)(
    lambda _, builder, __, pair: builder.extract_element(*pair)
)
