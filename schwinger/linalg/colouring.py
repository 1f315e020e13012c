"""Colours for the rows of a sparse matrix, so that a few probing vectors give the trace of a polynomial in it."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from schwinger.jit import kernel

MOST_NEIGHBOURS = 4096  # beyond this, finding the colours would cost more than they save


class Graph:
    """Rows are neighbours if the matrix couples them. Its pattern must be symmetric."""

    def __init__(self, starts: np.ndarray, columns: np.ndarray) -> None:
        self._starts, self._columns = starts, columns
        self._colours: dict[int, np.ndarray] = {}

    @staticmethod
    def of(matrix: sparse.csr_array) -> "Graph":
        """Successive matrices with the same pattern share one graph, and so the work of colouring it."""
        return _graph(matrix.indptr.astype(np.int64).tobytes(), matrix.indices.astype(np.uint32).tobytes())

    def colours(self, reach: int) -> np.ndarray:
        """A number from 0 up for each row. Rows of one colour are more than `reach` steps apart."""
        if reach not in self._colours:
            self._colours[reach] = _greedy_colours(self._starts, self._columns, reach, MOST_NEIGHBOURS)
        return self._colours[reach]


@lru_cache(maxsize=2)
def _graph(starts: bytes, columns: bytes) -> Graph:
    return Graph(np.frombuffer(starts, np.int64), np.frombuffer(columns, np.uint32))


@kernel()
def _greedy_colours(starts: np.ndarray, columns: np.ndarray, reach: int, most_neighbours: int) -> np.ndarray:
    """Each row in turn takes the lowest colour that a breadth-first search does not find within `reach` of it.

    If a search finds more than `most_neighbours` rows, every row gets a colour of its own.
    """
    size = len(starts) - 1
    colours, queue = np.zeros(size, np.int64), np.empty(size, np.int64)
    found_by, denied_to = np.full(size, -1), np.full(size, -1)  # for each row and for each colour
    for row in range(size):
        queue[0] = found_by[row] = row
        done, found = 0, 1
        for _ in range(reach):
            frontier, done = queue[done:found], found
            for here in frontier:
                for entry in range(starts[here], starts[here + 1]):
                    other = np.int64(columns[entry])
                    if found_by[other] != row:
                        found_by[other], queue[found] = row, other
                        found += 1
                        if other < row:
                            denied_to[colours[other]] = row
            if found > most_neighbours:
                return np.arange(size)
        while denied_to[colours[row]] == row:
            colours[row] += 1
    return colours
