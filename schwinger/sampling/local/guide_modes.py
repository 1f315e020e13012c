"""S_guide in compiled code, for the local sweeps. It is updated after each patch of plaquettes has changed."""

from typing import NamedTuple

import numpy as np

from schwinger.jit import kernel
from schwinger.linalg.lanes import SINGLE_WIDTH, load, spread, store, zero_rows
from schwinger.sampling.guide.tables import Guide, hartley_matrix


class GuideTables(NamedTuple):
    """The guide without its pointwise part.

    The mode (k_0, k_1) is in the row T (k_1 // 16) + k_0 and the lane k_1 % 16. The two Hartley matrices go twice round
    the lattice, so that a patch need not wrap.
    """

    along_time: np.ndarray  # (T/2, 2T)
    along_space: np.ndarray  # row 2L (k_1 // 16) + x
    kernels: np.ndarray  # the rows for Q = 0, then those for Q ≠ 0
    sectors: np.ndarray
    holonomy: np.ndarray


def _in_lanes(matrices: np.ndarray) -> np.ndarray:
    """Each matrix of a stack, cut into strips of 16 columns."""
    padded = np.pad(matrices, [(0, 0), (0, 0), (0, -matrices.shape[2] % SINGLE_WIDTH)])
    strips = padded.reshape(*matrices.shape[:2], -1, SINGLE_WIDTH).swapaxes(1, 2).reshape(-1, SINGLE_WIDTH)
    rows = zero_rows(len(strips)).view(np.float32)
    rows[:] = strips
    return rows


def guide_tables(guide: Guide | None) -> GuideTables:
    if guide is None:
        nothing = np.empty((0, 0), np.float32)
        return GuideTables(nothing, nothing, nothing, np.empty(0), np.empty((0, 0)))
    _, time, space = guide.kernels.shape
    along_time = np.tile(hartley_matrix(time)[: time // 2], 2).astype(np.float32)
    along_space = _in_lanes(np.tile(hartley_matrix(space), (1, 2, 1)))
    return GuideTables(along_time, along_space, _in_lanes(guide.kernels), guide.sectors, guide.holonomy)


@kernel()
def gaussian_action(
    guide: GuideTables, modes: np.ndarray, change: np.ndarray, top: int, left: int, charge: int, work: np.ndarray
) -> float:
    """½ Σ K |p̃|² after the plaquettes of the patch at (`top`, `left`) change. `change` is sorted by parity.

    The new modes go to the first rows of `work`, which needs T rows more than `modes`.
    """
    _, _, rows, columns = change.shape
    time, count = guide.along_time.shape[1] // 2, len(modes)
    chunks, kernels = count // time, count if charge else 0
    zero, sign = spread(np.float32(0)), np.float32(1 - 2 * (top % 2))
    total = zero
    for chunk in range(chunks):
        waves = chunk * (len(guide.along_space) // chunks) + left
        for row in range(rows):
            a = b = c = d = zero
            for column in range(columns):
                even, odd = load(guide.along_space, waves + 2 * column), load(guide.along_space, waves + 2 * column + 1)
                a, b = a + change[0, 0, row, column] * even, b + change[0, 1, row, column] * odd
                c, d = c + change[1, 0, row, column] * even, d + change[1, 1, row, column] * odd
            store(work, count + 2 * row, a + b)
            store(work, count + 2 * row + 1, c + d)
        for k in range(time // 2):  # the wave k + T/2 is the wave k times (-1)^t
            even = odd = zero
            for row in range(rows):
                even = even + guide.along_time[k, np.uint64(top + 2 * row)] * load(work, count + 2 * row)
                odd = odd + guide.along_time[k, np.uint64(top + 2 * row + 1)] * load(work, count + 2 * row + 1)
            for at, step in ((chunk * time + k, even + odd), (chunk * time + k + time // 2, sign * (even - odd))):
                amplitude = load(modes, at) + step
                store(work, at, amplitude)
                total = total + load(guide.kernels, kernels + at) * amplitude * amplitude
    twice = np.float32(0)
    for k in range(4):  # in groups, so that not every addition waits for the one before
        twice += (total[k] + total[k + 4]) + (total[k + 8] + total[k + 12])
    return float(twice) / 2


@kernel()
def sector_action(guide: GuideTables, charge: int, around_time: float, around_space: float) -> float:
    """c(|Q|) + H(h) [Q = 0], with h in turns from 0 to 1."""
    if charge:
        return guide.sectors[abs(charge)]
    cells = len(guide.holonomy)
    return guide.sectors[0] + guide.holonomy[int(around_time * cells) - cells, int(around_space * cells) - cells]
