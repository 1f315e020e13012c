"""Metropolis updates of all links of one sublattice. These links share no plaquette, so they can be updated at once.

Changing a link by δ changes its two plaquette angles by ±δ, so only the plaquette angles are stored. They are int32 in
units of 2π/2³², so that integer overflow takes them modulo 2π.

The sine here takes those integers and works in single precision. Compared with `linalg.trigonometry`, a vector
instruction handles twice as many numbers, and the series needs half as many terms. The sine is exactly odd, which keeps
detailed balance exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from schwinger.jit import kernel

TURN = 2.0**32
RADIANS = np.float32(2 * np.pi / TURN)


def _series(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> tuple:
    """The coefficients, highest first, of the polynomial that meets `function` at Chebyshev's points."""
    fit = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))


_SINE_SERIES = _series(lambda square: np.sinc(np.sqrt(square) / np.pi), 4, 0, (np.pi / 2) ** 2)  # sin(x)/x in x²
_EXP2_SERIES = _series(np.exp2, 5, -0.5, 0.5)


def sorted_by_parity(plaquettes: np.ndarray) -> np.ndarray:
    """A view of the array [t, x] as [t % 2, x % 2, t // 2, x // 2].

    In this order, the two plaquettes of each link of a sublattice lie a fixed distance apart in memory.
    """
    time, space = plaquettes.shape
    return plaquettes.reshape(time // 2, 2, space // 2, 2).transpose(1, 3, 0, 2)


class Patch(NamedTuple):
    """A block of plaquettes, sorted by parity.

    Sublattices 0 and 1 are the links along time in even and odd columns, 2 and 3 those along space in even and odd
    rows. Each is two runs of links whose plaquettes are consecutive. Links on the block's edge break that pattern:
    where the block goes round the whole lattice they are its seam, and elsewhere they stay as they are.
    """

    rows: int
    columns: int
    links: int
    runs: np.ndarray  # (4, 2, 2): where a run's plaquettes start, those that gain δ and those that lose it
    inside: np.ndarray  # (4, lanes): -1 for a link that follows the pattern, else 0
    seams: np.ndarray  # (4, side, 3): a seam link's lane, and the places that gain and lose δ
    seam_sizes: np.ndarray  # (4,)
    weights: np.ndarray  # (2, plaquettes): each plaquette's share in h_0 and h_1


def make_patch(shape: tuple[int, int], side: int) -> Patch:
    time, space = shape
    rows, columns = min(time, side), min(space, side)
    row, column = np.indices((rows, columns))
    places = (2 * (row % 2) + column % 2) * (rows * columns // 4) + row // 2 * (columns // 2) + column // 2

    runs, inside = np.zeros((4, 2, 2), np.int64), np.zeros((4, rows * columns // 2), np.int32)
    seams, seam_sizes = np.zeros((4, max(rows, columns), 3), np.uint32), np.zeros(4, np.int64)
    for sublattice, (axis, parity) in enumerate([(1, 0), (1, 1), (0, 0), (0, 1)]):
        line, across = (column, row) if axis else (row, column)
        lanes = np.concatenate([np.flatnonzero((line % 2 == parity) & (across % 2 == run)) for run in (0, 1)])
        here, behind = places.ravel()[lanes], np.roll(places, 1, axis).ravel()[lanes]
        on_edge = line.ravel()[lanes] == 0
        distance = rows * columns // 4 * (2 - axis)
        pattern = here - distance if parity else here + distance - (1 if axis else columns // 2)
        runs[sublattice] = np.array([here, pattern]).T[[0, lanes.size // 2]]
        inside[sublattice] = np.where(on_edge, 0, -1)
        if places.shape[axis] == shape[axis]:
            seam_sizes[sublattice] = on_edge.sum()
            seams[sublattice, : on_edge.sum()] = np.array([np.arange(lanes.size), here, behind]).T[on_edge]

    shares = -(space - 1 - column) / space, (time - 1 - row) / time
    weights = np.array([sorted_by_parity(share).ravel() for share in shares], np.float32)
    links = int(seam_sizes.sum() - inside.sum())
    return Patch(rows, columns, links, runs, inside, seams, seam_sizes, weights)


@kernel(fastmath={"contract"})
def sine(angle: np.int32) -> np.float32:
    """Within 3e-7, and exactly odd. Angles past ±π/2 fold back as π - angle."""
    return _small_sine(np.int32(2**31 - angle) if np.int32(angle ^ (angle << 1)) < 0 else angle)


@kernel(fastmath={"contract"})
def _small_sine(angle: np.int32) -> np.float32:
    radians = np.float32(angle) * RADIANS
    series = _SINE_SERIES[0]
    for coefficient in _SINE_SERIES[1:]:
        series = series * (radians * radians) + coefficient
    return radians * series


@kernel(fastmath={"contract"})
def threshold(log2_ratio: np.float32) -> np.int32:
    """2³⁰ min(1, 2^x), to compare with 30 random bits."""
    exponent = min(max(log2_ratio, np.float32(-31)), np.float32(0))
    whole = np.rint(exponent)
    series = _EXP2_SERIES[0]
    for coefficient in _EXP2_SERIES[1:]:
        series = series * (exponent - whole) + coefficient
    return np.int32(series * np.int32((np.int32(whole) + 157) << 23).view(np.float32))


@kernel()
def _xoshiro(a: np.uint32, b: np.uint32, c: np.uint32, d: np.uint32) -> tuple:
    """One step of Blackman and Vigna's xoshiro128+: its output and its next state."""
    mixed_c, mixed_d = np.uint32(c ^ a), np.uint32(d ^ b)
    rotated = np.uint32(mixed_d << 11 | mixed_d >> 21)
    return np.uint32(a + d), np.uint32(a ^ mixed_d), np.uint32(b ^ mixed_c), np.uint32(mixed_c ^ (b << 9)), rotated


@kernel(fastmath={"contract"})
def move_sublattice(
    block: np.ndarray,
    patch: Patch,
    sublattice: int,
    generators: np.ndarray,
    work: np.ndarray,
    log2_ratios: np.ndarray,
    beta: float,
    step_size: float,
) -> tuple[int, int]:
    """Metropolis for δ uniform in ±`step_size`. Returns how many links moved, and the summed change of the seam.

    ΔS_g = 2 beta sin(δ/2) [sin(p₊ + δ/2) - sin(p₋ - δ/2)]. The reverse move has the same midpoints, so rounding leaves
    it exactly antisymmetric. The loops are kept short, because one long loop waits on its own chain of results.
    """
    lanes = log2_ratios.size
    run_length = lanes // 2
    strength, scale = np.float32(-2 * beta / np.log(2)), np.float32(step_size / (2 * np.pi))
    for lane in range(lanes):
        a, b, c, d = generators[0, lane], generators[1, lane], generators[2, lane], generators[3, lane]
        for_step, a, b, c, d = _xoshiro(a, b, c, d)
        for_test, a, b, c, d = _xoshiro(a, b, c, d)
        generators[0, lane], generators[1, lane], generators[2, lane], generators[3, lane] = a, b, c, d
        work[0, lane] = np.int32(np.float32(np.int32(for_step | 1)) * scale)  # δ/2: odd numbers are symmetric about 0
        work[1, lane] = for_test >> 2

    for run in range(2):
        first, gains, loses = run * run_length, patch.runs[sublattice, run, 0], patch.runs[sublattice, run, 1]
        for link in range(run_length):
            work[2, np.uint64(first + link)] = block[np.uint64(gains + link)]
            work[3, np.uint64(first + link)] = block[np.uint64(loses + link)]
    for link in range(patch.seam_sizes[sublattice]):
        work[3, patch.seams[sublattice, link, 0]] = block[patch.seams[sublattice, link, 2]]

    for lane in range(lanes):
        half = work[0, lane]
        slope = sine(np.int32(work[2, lane] + half)) - sine(np.int32(work[3, lane] - half))
        log2_ratios[lane] = strength * _small_sine(half) * slope
    accepted = np.int32(0)
    for lane in range(lanes):
        passed = np.int32(work[1, lane] < threshold(log2_ratios[lane]))
        work[0, lane] = 2 * work[0, lane] & -passed
        work[1, lane] = work[0, lane] & patch.inside[sublattice, lane]
        accepted = np.int32(accepted + (passed & patch.inside[sublattice, lane]))

    for run in range(2):
        first, gains, loses = run * run_length, patch.runs[sublattice, run, 0], patch.runs[sublattice, run, 1]
        for link in range(run_length):
            block[np.uint64(gains + link)] += work[1, np.uint64(first + link)]
        for link in range(run_length):
            block[np.uint64(loses + link)] -= work[1, np.uint64(first + link)]
    seam_moves, seam_shift = 0, 0
    for link in range(patch.seam_sizes[sublattice]):
        shift = work[0, patch.seams[sublattice, link, 0]]
        block[patch.seams[sublattice, link, 1]] += shift
        block[patch.seams[sublattice, link, 2]] -= shift
        seam_moves += shift != 0
        seam_shift += shift
    return int(accepted + seam_moves), seam_shift
