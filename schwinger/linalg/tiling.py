"""Which 4 x 4 tiles the Cholesky factor of the even block has, and which products make each: a plan per shape."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from schwinger.jit import kernel
from schwinger.linalg.dissection import FORWARD_STEPS, TILE, elimination_order, neighbours

# A tile is stored by columns, each as four real parts and then four imaginary parts.
TILE_DOUBLES = 2 * TILE * TILE


class Plan(NamedTuple):
    """Tiles are numbered row by row, with rising columns, so that a row ends with its diagonal tile."""

    position: np.ndarray  # [even site] → its place in the elimination order
    row_start: np.ndarray  # [tile row] → its first tile
    column: np.ndarray  # [tile] → its tile column
    run_start: np.ndarray  # [tile] → its first run
    runs: np.ndarray  # [run] → (a, b, n): tile (I, J) owes the products of tiles a.. of row I and b.. of row J, n each
    coupling_start: np.ndarray  # [tile row] → its first coupling
    couplings: np.ndarray  # [k] → (number of the coupling, its offset in the tiles, sign(row - column))


@lru_cache(maxsize=4)
def make_plan(shape: tuple[int, int]) -> Plan:
    position = np.argsort(elimination_order(shape))
    tile_rows = -(-len(position) // TILE)
    start, end = np.repeat(position, len(FORWARD_STEPS)), position[neighbours(shape, FORWARD_STEPS)].ravel()
    row, column = np.maximum(start, end), np.minimum(start, end)

    pattern = _filled_pattern(row // TILE, column // TILE, tile_rows)
    tile_keys = np.repeat(np.arange(tile_rows), np.diff(pattern.indptr)) * tile_rows + pattern.indices
    tile = np.searchsorted(tile_keys, row // TILE * tile_rows + column // TILE)
    offset = tile * TILE_DOUBLES + column % TILE * 2 * TILE + row % TILE
    by_row = np.argsort(offset, kind="stable")

    row_start, tile_column = pattern.indptr.astype(np.uint32), pattern.indices.astype(np.uint32)
    run_start = np.zeros(pattern.nnz + 1, dtype=np.uint32)
    _find_runs(row_start, tile_column, run_start, np.empty((0, 3), dtype=np.uint32))
    runs = np.empty((run_start[-1], 3), dtype=np.uint32)
    _find_runs(row_start, tile_column, run_start, runs)
    return Plan(
        position,
        row_start,
        tile_column,
        run_start,
        runs,
        np.searchsorted(tile[by_row], row_start).astype(np.uint32),
        np.stack([by_row, offset[by_row], np.sign(start - end)[by_row]], axis=1),
    )


def _filled_pattern(rows: np.ndarray, columns: np.ndarray, size: int) -> sparse.csr_array:
    """The factor's pattern: a column hands its rows on to the column of its first row below the diagonal."""
    below: list[set[int]] = [set() for _ in range(size)]
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        below[column].add(row)
    filled = []
    for column in range(size):
        inherited = below[column] - {column}
        below[column].clear()
        filled.append(np.array([column, *inherited], dtype=np.int32))
        if inherited:
            below[min(inherited)] |= inherited
    indices = np.concatenate(filled)
    starts = np.cumsum([0, *map(len, filled)])
    return sparse.csc_array((np.ones(len(indices), dtype=bool), indices, starts), shape=(size, size)).tocsr()


@kernel()
def _find_runs(row_start: np.ndarray, column: np.ndarray, run_start: np.ndarray, runs: np.ndarray) -> None:
    """Intersect rows I and J for every tile (I, J). With an empty `runs` it only counts."""
    tile_in_row = np.empty(len(row_start), dtype=np.int64)
    for index in range(len(row_start)):
        tile_in_row[index] = -1
    count = 0
    for row in range(len(row_start) - 1):
        first = np.int64(row_start[row])
        for tile in range(first, np.int64(row_start[row + 1])):
            other_row = np.int64(column[tile])
            tile_in_row[other_row] = tile
            next_a = next_b = -1
            for b in range(np.int64(row_start[other_row]), np.int64(row_start[other_row + 1]) - 1):
                a = tile_in_row[column[b]]
                if a < first:
                    continue
                if a != next_a or b != next_b:
                    count += 1
                    if len(runs):
                        runs[count - 1, 0], runs[count - 1, 1], runs[count - 1, 2] = a, b, 0
                if len(runs):
                    runs[count - 1, 2] += 1
                next_a, next_b = a + 1, b + 1
            run_start[tile + 1] = count
