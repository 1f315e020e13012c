"""The one vector operation that the compiler does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def transpose(_: Any, target: Any, target_rows: Any, source: Any, source_rows: Any) -> Any:
    """In a kernel: target[target_rows[i] + j] = source[source_rows[j] + i] for i, j < 4.

    Both arrays are contiguous float64 and indexed as if flat, without checks. The rows are tuples of four offsets.
    """

    if any(array.layout != "C" or array.dtype != types.float64 for array in (target, source)):
        return None  # numba then refuses to compile the call

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def addresses(at: int) -> list[Any]:
            data = context.make_array(signature.args[at])(context, builder, arguments[at]).data
            starts = (builder.gep(data, [builder.extract_value(arguments[at + 1], k)]) for k in range(4))
            return [builder.bitcast(start, ir.VectorType(ir.DoubleType(), 4).as_pointer()) for start in starts]

        def pick(first: Any, second: Any, *order: int) -> Any:
            return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), 4), list(order)))

        a, b, c, d = (builder.load(address, align=8) for address in addresses(2))
        halves = [(pick(a, c, *order), pick(b, d, *order)) for order in ((0, 1, 4, 5), (2, 3, 6, 7))]
        columns = [pick(*half, *order) for half in halves for order in ((0, 4, 2, 6), (1, 5, 3, 7))]
        for column, address in zip(columns, addresses(0), strict=True):
            builder.store(column, address, align=8)

    return types.void(target, target_rows, source, source_rows), generate
