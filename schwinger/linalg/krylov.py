"""The operators that the Krylov methods take, and three-term recurrences in them, for WIDTH vectors in each pass.

K is Hermitian, has no eigenvalue beyond ±2, and joins two sides of a space: K = [[0, A†], [A, 0]]. A vector that
starts on one side changes sides at every step, so a step can overwrite the vector before last. `work` holds those two,
one in each half, with a row of real and, if they are complex, a row of imaginary parts for each entry. They are left
unnormalised, and the kernels apply 2K, because both save multiplications.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numba.extending import overload

from schwinger.errors import NumericalError, SchwingerError
from schwinger.jit import kernel
from schwinger.linalg.counts import COUNTS
from schwinger.linalg.lanes import WIDTH, Lanes, load, spread, store, zero_rows

_BATCH_ENTRIES = 2**17
_NO_PHASES = np.empty((2, 0), complex)


class Stencil(Protocol):
    """A named tuple with the entries of K. Its `hop` is compiled into whichever kernel is given the tuple."""

    def hop(self, side: int, work: np.ndarray, keep: Lanes) -> Lanes:
        """x[side] ← 2K x[other side] + keep x[side]. Returns its squared norm."""


def hop(stencil: Stencil, side: int, work: np.ndarray, keep: Lanes) -> Lanes:
    """How kernels call `stencil.hop`. numba could give that method only to all named tuples, a user's included."""
    return stencil.hop(side, work, keep)


@overload(hop, strict=False, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _compile_hop(stencil: Any, side: Any, work: Any, keep: Any) -> Any:
    return stencil.instance_class.hop


class SquaredOperator:
    """The matrix scale² M, where M = mass² + K² has a block on one or on both sides of K.

    Vectors are the rows of arrays of the type `dtype`. The stencil acts on vectors divided by `phases[side]`, if there
    are any, and may use `halo` rows of `work` before and after each.
    """

    blocks: np.ndarray
    """For each block, the rows of the matrix that it takes. All have the same determinant."""
    scale = 1.0
    rule_spacing = 0.7
    """Of the nodes in `lanczos.rational_log`."""
    advice = "use a heavier mass or the exact determinant"
    """What to tell the user if Lanczos does not converge."""

    def __init__(
        self,
        stencil: Stencil,
        mass: float,
        size: int,
        phases: np.ndarray = _NO_PHASES,
        halo: int = 0,
        dtype: type = complex,
    ) -> None:
        self.stencil, self.mass, self.size = stencil, mass, size
        self.phases, self.halo, self.dtype = phases, halo, dtype
        self.passes = 0  # of the stencil so far, which is a measure of cost that needs no clock

    @cached_property
    def work(self) -> np.ndarray:
        return zero_rows(2 * self.floats + 4 * self.halo)

    @property
    def floats(self) -> int:
        """The real numbers in one vector."""
        return self.size if self.dtype is float else 2 * self.size

    @property
    def log_det_of_scale(self) -> float:
        """What the scale adds to the logarithm of the determinant."""
        return 2 * math.log(self.scale) * self.blocks.size

    def ceiling(self) -> float:
        """An upper bound on K²."""
        return 4.0

    def colours(self, reach: int) -> np.ndarray:
        """A number from 0 up for each entry of a vector. Entries of one colour are more than 2 `reach` hops apart."""
        return np.arange(self.size) if reach else np.zeros(self.size, int)

    def breakdown(self) -> SchwingerError:
        """What it means if a hop returns NaN."""
        return NumericalError("Lanczos quadrature met a value that is not a number")

    def as_floats(self, vectors: np.ndarray) -> np.ndarray:
        """The form that kernels take, in which real and imaginary parts alternate."""
        return np.ascontiguousarray(vectors, self.dtype).view(float)

    @property
    def step_limit(self) -> int:
        """Exact arithmetic ends within 2 `size` steps. Rounding delays that, as converged eigenvalues appear again."""
        return 1000 + 40 * self.size

    def batches(self, count: int) -> Iterator[int]:
        """Sizes that add up to `count`, so that few vectors need be in memory at once."""
        size = WIDTH * max(1, _BATCH_ENTRIES // (WIDTH * self.size))
        return (min(size, count - first) for first in range(0, count, size))

    def recur(
        self, vectors: np.ndarray, gains: np.ndarray, keeps: np.ndarray, last: np.ndarray | None = None
    ) -> np.ndarray:
        """|x_j|² for x_(j+1) = gains[j] K x_j + keeps[j] x_(j-1), a row for each vector x_0 on side 0.

        If the number of steps is even, `last` can receive the final vectors.
        """
        self.passes += -(-len(vectors) // WIDTH) * len(gains)
        COUNTS.add_hops(len(vectors) * len(gains))
        into = np.empty((0, 0)) if last is None else last.view(float)
        return _recur(self.stencil, self.work, self.halo, self.phases[0], self.as_floats(vectors), gains, keeps, into)


@kernel(inline="always")
def times(phase: complex, real: Lanes, imag: Lanes) -> tuple[Lanes, Lanes]:
    return phase.real * real - phase.imag * imag, phase.real * imag + phase.imag * real


@kernel(inline="always")
def rotate(work: np.ndarray, source: int, phase: complex, target: int) -> None:
    real, imag = times(phase, load(work, source), load(work, source + 1))
    store(work, target, real)
    store(work, target + 1, imag)


@kernel(inline="always")
def start(work: np.ndarray, begin: int, phases: np.ndarray, vectors: np.ndarray) -> Lanes:
    """Clear `work` and put the first WIDTH vectors into it from the row `begin` on. Returns their squared norms."""
    for row in range(len(work)):
        store(work, row, spread(0.0))
    floats = vectors.shape[1]
    for row in range(floats):
        place = np.uint64(begin + row)  # unsigned, or numba allows for negative indices
        for lane in range(WIDTH):  # a fixed length, so that the loop is unrolled
            if lane < len(vectors):
                work[place, lane] = vectors[lane, row]
    norm = spread(0.0)
    for row in range(begin, begin + floats):
        norm = norm + load(work, row) * load(work, row)
    for entry in range(len(phases)):
        rotate(work, begin + 2 * entry, phases[entry].conjugate(), begin + 2 * entry)
    return norm


@kernel(inline="always")
def rescale(work: np.ndarray, scale: Lanes) -> None:
    for row in range(len(work)):
        store(work, row, scale * load(work, row))


@kernel()
def _recur(
    stencil: Stencil,
    work: np.ndarray,
    halo: int,
    phases: np.ndarray,
    vectors: np.ndarray,
    gains: np.ndarray,
    keeps: np.ndarray,
    last: np.ndarray,
) -> np.ndarray:
    norms = np.empty((len(vectors), len(gains) + 1))
    for first in range(0, len(vectors), WIDTH):
        lanes = min(WIDTH, len(vectors) - first)
        norm = start(work, halo, phases, vectors[first:])
        factor = previous = 1.0  # x_j and x_(j-1) over what `work` holds
        for step in range(len(gains) + 1):
            if step:
                following = factor * gains[step - 1] / 2
                norm = hop(stencil, step % 2, work, spread(keeps[step - 1] * previous / following))
                previous, factor = factor, following
            for lane in range(lanes):
                norms[first + lane, step] = factor * factor * norm[lane]
            if not 1e-50 < abs(factor) < 1e50:
                rescale(work, factor)
                previous, factor = previous / factor, 1.0
        if len(last):
            for entry in range(len(phases)):
                rotate(work, halo + 2 * entry, factor * phases[entry], halo + 2 * entry)
            for lane in range(lanes):
                for row in range(last.shape[1]):
                    last[first + lane, row] = (1.0 if len(phases) else factor) * work[halo + row, lane]
    return norms
