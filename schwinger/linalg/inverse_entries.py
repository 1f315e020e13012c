"""Chosen entries of A⁻¹ that lie outside the pattern of the factors in ldu.py.

A column of A⁻¹ is a solve. Where only a few of its entries are wanted, and they lie near the source, most rows of the
factors are not needed for them. Leaving those out makes the solve several times cheaper.
"""

import numpy as np

from schwinger.jit import kernel
from schwinger.linalg.ldu import LDU, Plan
from schwinger.linalg.tiles import (
    TILE,
    load,
    minus_product,
    minus_product_adjoint,
    over_lower,
    over_lower_adjoint,
    plus_product_diagonal,
    store,
    zero,
)

_NEEDED, _FILLED = 1, 2  # a row that the wanted entries depend on, and one that the source reaches


def inverse_entries(ldu: LDU, rows: np.ndarray) -> np.ndarray:
    """[n, k] → A⁻¹[rows[n, k], n]."""
    position = ldu.plan[0]
    return _entries(np.argsort(position), position[rows], ldu.empty_row(), ldu.tiles, ldu.right, ldu.plan)


@kernel()
def _entries(
    by_position: np.ndarray, places: np.ndarray, work: np.ndarray, left: np.ndarray, right: np.ndarray, plan: Plan
) -> np.ndarray:
    """As `solve_four`, for the four sources of one tile at a time."""
    row_start, column = plan[1], plan[2]
    found, marks = np.empty(places.shape, dtype=np.complex128), np.empty(len(row_start) - 1, dtype=np.uint8)
    for source in range(len(marks)):
        four, first = by_position[TILE * source : TILE * (source + 1)], source
        marks[:] = 0
        for n in four:
            for place in places[n]:
                marks[place // TILE], first = _NEEDED, min(first, int(place) // TILE)
        marks[source] = _NEEDED | _FILLED

        for row in range(first, len(marks)):
            start, last, mark = np.int64(row_start[row]), np.int64(row_start[row + 1]) - 1, marks[row]
            store(work, row, zero())
            if row == source:
                for k in range(len(four)):
                    work[TILE * row + k, k] = 1.0
            total = load(work, row)
            for tile in range(start, last):
                other = column[np.uint64(tile)]
                mark |= marks[other]
                if marks[other] & _FILLED:
                    total = minus_product_adjoint(total, load(work, other), left, tile)
            marks[row] = mark
            if mark & _FILLED:
                store(work, row, over_lower_adjoint(total, left, last))

        for row in range(first, len(marks)):
            if marks[row] & _FILLED:
                store(
                    work, row, plus_product_diagonal(zero(), load(work, row), right, np.int64(row_start[row + 1]) - 1)
                )
        for row in range(len(marks) - 1, first - 1, -1):
            if marks[row]:
                start, last = np.int64(row_start[row]), np.int64(row_start[row + 1]) - 1
                store(work, row, over_lower(load(work, row), right, last))
                for tile in range(start, last):
                    other = column[np.uint64(tile)]
                    if marks[other]:
                        store(work, other, minus_product(load(work, other), load(work, row), right, tile))

        for k, n in enumerate(four):
            for entry, place in enumerate(places[n]):
                found[n, entry] = complex(work[np.uint64(place), k], -work[np.uint64(place), TILE + k])
    return found
