"""Rectangular Wilson loops: the lattice average of cos(flux through r sites in space by t in time)."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.gauge import as_links, plaquette_angles
from schwinger.linalg.trigonometry import sine


def largest_square(shape: tuple[int, ...]) -> int:
    """The side of the largest square loop that is measured by default."""
    return min(8, min(shape) // 2)


def wilson_loop(links: ArrayLike, r: int, t: int, charge: float = 1.0) -> float:
    """The Wilson loop on one field. `Ensemble.estimate("wilson_loop(r,t)")` gives its mean over an ensemble.

    Parameters
    ----------
    links
        The angles `links[mu, t, x]`, of the shape (2, T, L).
    r, t
        The rectangle's sides in space and in time, in sites.
    charge
        The charge that runs round the loop, in units of the fermions' own.

    Returns
    -------
    float
        cos(charge · Σ p) over the rectangle's inside, with each p in [-π, π), averaged over all its positions.

    Examples
    --------
    >>> links = schwinger.lattice.gauge.unit_flux((6, 6))  # 2π/36 through each plaquette
    >>> round(schwinger.wilson_loop(links, 3, 2), 6)
    0.5
    """
    angles = as_links(links)
    _check_fits(angles, r, t)
    return float(loops_of_flux(charge * plaquette_angles(angles), np.array([r]), np.array([t]))[0])


def wilson_loops(links: ArrayLike, max_r: int, max_t: int, charge: float = 1.0) -> np.ndarray:
    """All loops up to a size, indexed [r - 1, t - 1]."""
    angles = as_links(links)
    _check_fits(angles, max_r, max_t)
    widths, heights = np.indices((max_r, max_t)).reshape(2, -1) + 1
    return loops_of_flux(charge * plaquette_angles(angles), widths, heights).reshape(max_r, max_t)


def _check_fits(links: np.ndarray, r: int, t: int) -> None:
    time, space = links.shape[1:]
    if not (isinstance(r, Integral) and isinstance(t, Integral) and 1 <= r <= space and 1 <= t <= time):
        raise InputError(f"wilson_loop({r},{t}) needs whole numbers with 1 ≤ r ≤ {space} and 1 ≤ t ≤ {time}")


@kernel(fastmath=FAST_MATH)
def loops_of_flux(angles: np.ndarray, widths: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Each flux is four entries of the running sum of plaquettes, in turns, over the periodically extended lattice."""
    time, space = angles.shape
    rows, columns = time + heights.max(), space + widths.max()
    enclosed, along_rows = np.zeros(rows * columns), np.zeros((time, columns))
    for column in range(columns - 1):
        source = np.uint64(column % space)
        for t in range(time):
            along_rows[t, column + 1] = along_rows[t, column] + angles[t, source] * (0.5 / np.pi)
    for row in range(rows - 1):
        below, above, along_row = enclosed[row * columns :], enclosed[(row + 1) * columns :], along_rows[row % time]
        for column in range(columns):
            above[column] = below[column] + along_row[column]

    loops, fluxes = np.empty(widths.size), np.empty(time * space)
    for loop in range(widths.size):
        right, up = np.uint64(widths[loop]), np.uint64(heights[loop] * columns)
        for t in range(time):
            for x in range(space):
                corner = np.uint64(t * columns + x)
                upper = enclosed[corner + up + right] - enclosed[corner + up]
                fluxes[np.uint64(t * space + x)] = upper - enclosed[corner + right] + enclosed[corner]
        total = 0.0
        for site in range(fluxes.size):
            total += sine(np.pi * (fluxes[site] - np.rint(fluxes[site]))) ** 2
        loops[loop] = 1 - 2 * total / fluxes.size  # cos 2πz = 1 - 2 sin² πz
    return loops
