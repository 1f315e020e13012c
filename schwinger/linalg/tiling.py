"""Which 4 x 4 tiles a triangular factor on the even sites has, and which products make each: a plan per shape."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from schwinger.jit import kernel
from schwinger.linalg.dissection import FORWARD_STEPS, elimination_order, neighbours
from schwinger.linalg.tiles import TILE, TILE_DOUBLES


class Plan(NamedTuple):
    """Tiles are numbered row by row, with rising columns, so that a row ends with its diagonal tile."""

    position: np.ndarray  # [even site and spin] → its place in the elimination order
    row_start: np.ndarray  # [tile row] → its first tile
    column: np.ndarray  # [tile] → its tile column
    run_start: np.ndarray  # [tile] → its first run
    runs: np.ndarray  # [run] → (a, b, n): tile (I, J) owes the products of tiles a.. of row I and b.. of row J, n each
    entry_start: np.ndarray  # [tile row] → its first entry
    entries: np.ndarray  # [entry of the lower triangle] → (its coupling, its offset in the row's tiles, 1 if from F†)


def make_plan(shape: tuple[int, int], spins: int = 1) -> Plan:
    position = spins * np.argsort(elimination_order(shape, TILE // spins))[:, None] + np.arange(spins)
    tile_rows = -(-position.size // TILE)
    pairs = np.broadcast_arrays(position[:, None, :, None], position[neighbours(shape, FORWARD_STEPS)][:, :, None])
    ends = np.reshape(pairs, (2, -1))
    mirrored, coupling = np.nonzero(ends >= ends[::-1])
    row, column = ends[mirrored, coupling], ends[1 - mirrored, coupling]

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
        position.ravel(),
        row_start,
        tile_column,
        run_start,
        runs,
        np.searchsorted(tile[by_row], row_start).astype(np.uint32),
        np.stack([coupling, offset - TILE_DOUBLES * row_start[row // TILE].astype(int), mirrored], axis=1)[
            by_row
        ].astype(np.uint32),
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
