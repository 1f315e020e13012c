"""The type `lanes`: WIDTH doubles as one value in a kernel, with + - * /. Each lane carries another vector's entry."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from schwinger.linalg.vectors import RegisterType, aligned_zeros, array_data, broadcast, load_vector, store_vector

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_LANES = RegisterType("lanes", _VECTOR)


def zero_rows(count: int) -> np.ndarray:
    """`count` rows of lanes, each of which fills one cache line."""
    return aligned_zeros(count * WIDTH).reshape(count, WIDTH)


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return array_data(context, builder, signature.args[0], arguments[0]), builder.mul(row, row.type(WIDTH))


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """`rows[row]` of a contiguous float64 array of shape (count, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return load_vector(builder, *_place(context, builder, signature, arguments), _VECTOR)

    return _LANES(rows, row), generate


@intrinsic
def store(_: Any, rows: Any, row: Any, value: Any) -> Any:
    """`rows[row] = value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        store_vector(builder, *_place(context, builder, signature, arguments), arguments[2])

    return types.none(rows, row, _LANES), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _LANES(types.float64), lambda context, builder, signature, arguments: broadcast(builder, arguments[0], WIDTH)


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda left, right: _LANES if left == right == _LANES else None

    @lower_builtin(operation, _LANES, _LANES)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))  # allows fused multiply-adds


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
