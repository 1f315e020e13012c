"""Rectangular Wilson loops: the lattice average of cos(flux through r sites in space by t in time)."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.gauge import as_links
from schwinger.linalg.trigonometry import SINE


def largest_square(shape: tuple[int, ...]) -> int:
    """The side of the largest square loop that is measured by default."""
    return min(8, min(shape) // 2)


def wilson_loop(links: ArrayLike, r: int, t: int) -> float:
    """The loop of r sites in space by t in time."""
    angles = as_links(links)
    _check_fits(angles, r, t)
    return float(_loops(angles, np.array([r]), np.array([t]))[0][0])


def wilson_loops(links: ArrayLike, max_r: int, max_t: int) -> np.ndarray:
    """All loops up to a size, indexed [r - 1, t - 1]."""
    angles = as_links(links)
    _check_fits(angles, max_r, max_t)
    widths, heights = np.indices((max_r, max_t)).reshape(2, -1) + 1
    return _loops(angles, widths, heights)[0].reshape(max_r, max_t)


def square_loops_and_charge(links: np.ndarray, largest: int) -> tuple[np.ndarray, int]:
    """W(k, k) for k = 1 to `largest`, and Q. This runs on every step, so it takes the links as they are."""
    sides = np.arange(1, largest + 1)
    return _loops(links, sides, sides)


def _check_fits(links: np.ndarray, r: int, t: int) -> None:
    time, space = links.shape[1:]
    if not (isinstance(r, Integral) and isinstance(t, Integral) and 1 <= r <= space and 1 <= t <= time):
        raise InputError(f"wilson_loop({r},{t}) needs whole numbers with 1 ≤ r ≤ {space} and 1 ≤ t ≤ {time}")


@kernel(fastmath=FAST_MATH)
def _loops(links: np.ndarray, widths: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, int]:
    """Each flux is four entries of the running sum of plaquettes, in turns, over the periodically extended lattice."""
    time, space = links.shape[1:]
    rows, columns = time + heights.max(), space + widths.max()
    enclosed = np.zeros(rows * columns)
    for row in range(rows - 1):
        t, later = row % time, (row + 1) % time
        x, along_row = 0, 0.0
        for column in range(columns - 1):
            right = x + 1 if x + 1 < space else 0
            turns = (links[0, t, x] + links[1, later, x] - links[0, t, right] - links[1, t, x]) / (2 * np.pi)
            along_row += turns - np.floor(turns + 0.5)
            enclosed[(row + 1) * columns + column + 1] = enclosed[row * columns + column + 1] + along_row
            x = right

    # One long masked loop vectorises better than a short one per row.
    length = (time - 1) * columns + space
    on_lattice = np.zeros(length)
    for t in range(time):
        for x in range(space):
            on_lattice[t * columns + x] = 1.0
    loops = np.empty(widths.size)
    for loop in range(widths.size):
        beside = enclosed[widths[loop] :]
        above = enclosed[heights[loop] * columns :]
        across = enclosed[heights[loop] * columns + widths[loop] :]
        total = 0.0
        for site in range(length):
            turns = across[site] - above[site] - beside[site] + enclosed[site]
            half_angle = np.pi * (turns - np.rint(turns))
            series = 0.0
            for coefficient in SINE:
                series = series * (half_angle * half_angle) + coefficient
            total += on_lattice[site] * (half_angle * series) ** 2
        loops[loop] = 1 - 2 * total / (time * space)  # cos 2πz = 1 - 2 sin² πz
    return loops, round(enclosed[time * columns + space])
