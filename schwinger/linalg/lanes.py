"""The type `lanes`: WIDTH doubles as one value in a kernel, each the same entry of a different vector.

Lanes have + - * / with each other and with floats, and `value[lane]` reads one. `load` and `store` also take a flat
array, whose rows are single floats, so that the same kernel serves WIDTH vectors or one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from schwinger.linalg.vectors import RegisterType, aligned_zeros, array_data, broadcast, load_vector, store_vector

WIDTH = 8
Lanes = Any  # the type exists only inside kernels
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_LANES = RegisterType("lanes", _VECTOR)


def zero_rows(count: int) -> np.ndarray:
    """`count` rows of lanes, each of which fills one cache line."""
    return aligned_zeros(count * WIDTH).reshape(count, WIDTH)


def _row_type(rows: types.Array) -> types.Type:
    return _LANES if rows.ndim == 2 else types.float64


def _place(context: Any, builder: Any, rows: types.Array, arguments: Any) -> tuple[Any, Any]:
    offset = builder.mul(arguments[1], arguments[1].type(WIDTH if rows.ndim == 2 else 1))
    return array_data(context, builder, rows, arguments[0]), offset


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """`rows[row]` of a contiguous float64 array, without checks."""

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
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _LANES(types.float64), lambda context, builder, signature, arguments: broadcast(builder, arguments[0], WIDTH)


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [each if each.type == _VECTOR else broadcast(builder, each, WIDTH) for each in arguments]
        return getattr(builder, instruction)(*vectors, flags=("contract",))  # allows fused multiply-adds

    type_callable(operation)(lambda context: lambda left, right: _LANES if (left, right) in operands else None)
    for pair in operands:
        lower_builtin(operation, *pair)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
type_callable(operator.getitem)(lambda context: lambda value, lane: types.float64 if value == _LANES else None)
lower_builtin(operator.getitem, _LANES, types.Integer)(lambda context, builder, _, pair: builder.extract_element(*pair))
