"""Compiled Metropolis sweeps, with the guide's test and the flux jump between them.

A link changes its two plaquettes by ±δ, so the sweeps hold only the plaquette angles and the holonomy. Angles are
int32 in units of 2π/2³², which wrap by themselves. The links of one sublattice share no plaquette and move together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from schwinger.jit import FAST_MATH, kernel

TURN = 2.0**32

_TILE_ROWS, _TILE_COLUMNS = 4, 16
_RADIANS = np.float32(2 * np.pi / TURN)


def _series(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> tuple:
    """The coefficients, highest first, of the polynomial that meets `function` at Chebyshev's points."""
    fit = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))


_SINE_SERIES = _series(lambda square: np.sinc(np.sqrt(square) / np.pi), 4, 0, (np.pi / 2) ** 2)  # sin(x)/x in x²
_EXP2_SERIES = _series(np.exp2, 5, -0.5, 0.5)


class Patch(NamedTuple):
    """A block of plaquettes, sorted by the parity of row and column so that neighbours lie a fixed distance apart.

    Sublattices 0 and 1 are the links along time in even and odd columns, 2 and 3 those along space in even and odd
    rows. Each is two runs of links. Links on the block's edge break the pattern: where the block goes round the whole
    lattice they are its seam, and elsewhere they stay as they are.
    """

    rows: int
    columns: int
    links: int
    places: np.ndarray  # (plaquettes,): where each stands in the sorted block
    runs: np.ndarray  # (4, 2, 2): where a run's plaquettes start, those that gain δ and those that lose it
    inside: np.ndarray  # (4, lanes): -1 for a link that follows the pattern, else 0
    seams: np.ndarray  # (4, side, 3): a seam link's lane, and the places that gain and lose δ
    seam_sizes: np.ndarray  # (4,)
    weights: np.ndarray  # (2, plaquettes): each plaquette's share in h_0 and h_1


class GuideTables(NamedTuple):
    """The guide without its pointwise part. The transforms are stacked twice, so that a patch's rows are adjacent."""

    along_time: np.ndarray
    along_space: np.ndarray
    kernels: np.ndarray
    sectors: np.ndarray
    holonomy: np.ndarray


class Tally(NamedTuple):
    links_accepted: int
    tests_passed: int
    jumps_passed: int
    guide_action: float


@kernel(fastmath={"contract"})
def sine(angle: np.int32) -> np.float32:
    """Within 3e-7, and exactly odd. Angles past ±π/2 fold back as π - angle."""
    return _small_sine(np.int32(2**31 - angle) if np.int32(angle ^ (angle << 1)) < 0 else angle)


@kernel(fastmath={"contract"})
def _small_sine(angle: np.int32) -> np.float32:
    radians = np.float32(angle) * _RADIANS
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


@kernel(fastmath=FAST_MATH)
def _compare(before: np.ndarray, after: np.ndarray, weights: np.ndarray, change: np.ndarray) -> tuple:
    """Fill `change` in radians. Returns the change of Q and the plaquettes' share in that of h, in turns."""
    flux, around_time, around_space = 0.0, 0.0, 0.0
    for site in range(before.size):
        difference = np.float64(after[site]) - np.float64(before[site])
        change[site] = np.float32(difference) * _RADIANS
        flux += difference
        around_time += difference * weights[0, site]
        around_space += difference * weights[1, site]
    return round(flux / TURN), around_time / TURN, around_space / TURN


@kernel(fastmath=FAST_MATH)
def _guide_action(
    guide: GuideTables, modes: np.ndarray, change: np.ndarray, charge: int, around_time: float, around_space: float
) -> float:
    kind = min(abs(charge), 1)
    twice_gaussian = np.float32(0)
    for mode in range(modes.size):
        amplitude = modes[mode] + change[mode]
        twice_gaussian += guide.kernels[kind, mode] * amplitude * amplitude
    action = twice_gaussian / 2 + guide.sectors[abs(charge)]
    if charge == 0:
        cells = guide.holonomy.shape[0]
        action += guide.holonomy[
            int(np.floor(around_time * cells)) % cells, int(np.floor(around_space * cells)) % cells
        ]
    return action


@kernel(fastmath=FAST_MATH)
def _flux_jump(angles: np.ndarray, jumped: np.ndarray, change: np.ndarray, direction: int) -> tuple[float, int]:
    """Spread ±2π over all plaquettes. Returns the change of Σ (1 - cos p) and that of Q."""
    each, remainder = divmod(2**32, angles.size)
    slope, flux = 0.0, 0.0
    for site in range(angles.size):
        jumped[site] = angles[site] + direction * (each + (site < remainder))
        slope += np.float64(sine(np.int32(angles[site] + direction * (each // 2))))
        difference = np.float64(jumped[site]) - np.float64(angles[site])
        change[site] = np.float32(difference) * _RADIANS
        flux += difference
    return 2 * np.sin(direction * np.pi / angles.size) * slope, round(flux / TURN)


@intrinsic
def _multiply_tile(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
    """One tile of `left @ right` in float32, summed in registers. `right` and `out` have contiguous rows."""
    vector = ir.VectorType(ir.FloatType(), _TILE_COLUMNS)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [context.make_array(signature.args[at])(context, builder, arguments[at]) for at in range(3)]
        rows = [builder.add(arguments[3], arguments[3].type(offset)) for offset in range(_TILE_ROWS)]

        def address(at: int, indices: list[Any], kind: Any) -> Any:
            pointer = cgutils.get_item_pointer(context, builder, signature.args[at], arrays[at], indices)
            return builder.bitcast(pointer, kind.as_pointer())

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            line = builder.load(address(1, [loop.index, arguments[4]], vector), align=4)
            for index, total in zip(rows, sums, strict=True):
                factor = builder.load(address(0, [index, loop.index], vector.element))
                first = builder.insert_element(vector(None), factor, cgutils.int32_t(0))
                spread = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, _TILE_COLUMNS)(None))
                term = builder.fmul(spread, line, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
        for index, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), address(2, [index, arguments[4]], vector), align=4)

    return types.void(left, right, out, types.intp, types.intp), generate


@kernel()
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`out = left @ right`. At a patch's size BLAS takes longer to start than to multiply. The last tiles overlap."""
    rows, columns = out.shape
    if rows < _TILE_ROWS or columns < _TILE_COLUMNS:
        np.dot(left, right, out)
        return
    for row in range(0, rows, _TILE_ROWS):
        for column in range(0, columns, _TILE_COLUMNS):
            _multiply_tile(left, right, out, min(row, rows - _TILE_ROWS), min(column, columns - _TILE_COLUMNS))


@kernel()
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    for index in range(source.size):
        destination[index] = source[index]


@kernel()
def _add(source: np.ndarray, destination: np.ndarray) -> None:
    for index in range(source.size):
        destination[index] += source[index]


@kernel()
def _exchange(field: np.ndarray, values: np.ndarray, columns: int, top: int, left: int, store: bool) -> None:
    """Load the patch at (`top`, `left`) into `values`, or store it from there."""
    time, space = field.shape
    for row in range(values.size // columns):
        t = np.uint64((top + row) % time)
        for column in range(columns):
            x = np.uint64(left + column if left + column < space else left + column - space)
            if store:
                field[t, x] = values[np.uint64(row * columns + column)]
            else:
                values[np.uint64(row * columns + column)] = field[t, x]


@kernel()
def run_sweeps(
    field: np.ndarray,
    phases: np.ndarray,
    modes: np.ndarray,
    stretches: np.ndarray,
    beta: float,
    step_size: float,
    patch: Patch,
    guide: GuideTables,
    generators: np.ndarray,
    rng: np.random.Generator,
) -> Tally:
    """Do each of the `stretches` of sweeps, with a flux jump between one and the next.

    This changes `field`, the holonomy `phases` (in turns) and, if there is a guide, the field's `modes`. Each patch
    takes its place and the order of its sublattices at random, which makes it reversible.
    """
    time, space = field.shape
    rows, columns, size = patch.rows, patch.columns, patch.places.size
    guided, whole = modes.size > 0, size == field.size
    angles, jumped = field.ravel(), np.empty(field.size, np.int32)
    before, after = angles if whole else np.empty(size, np.int32), np.empty(size, np.int32)
    block, work = np.zeros(size, np.int32), np.empty((4, size // 2), np.int32)
    log2_ratios = np.empty(size // 2, np.float32)
    change, half_done = np.empty((rows, columns), np.float32), np.empty((rows, space), np.float32)
    jump_change, jump_half_done = np.empty((time, space), np.float32), np.empty((time, space), np.float32)
    mode_change = np.zeros((time, space), np.float32)
    flat_change, flat_jump_change, flat_mode_change = change.ravel(), jump_change.ravel(), mode_change.ravel()
    order = np.arange(4)

    flux = 0
    for site in range(angles.size):
        flux += angles[site]
    charge = flux >> 32
    action = _guide_action(guide, modes, flat_mode_change, charge, phases[0], phases[1]) if guided else 0.0
    links_accepted, tests_passed, jumps_passed = 0, 0, 0

    for stretch in range(stretches.size):
        if stretch > 0:
            gauge_change, charge_change = _flux_jump(angles, jumped, flat_jump_change, 1 if rng.random() < 0.5 else -1)
            new_action = 0.0
            if guided:
                multiply(jump_change, guide.along_space[:space], jump_half_done)
                multiply(guide.along_time[:time].T, jump_half_done, mode_change)
                new_action = _guide_action(guide, modes, flat_mode_change, charge + charge_change, phases[0], phases[1])
            if rng.random() < np.exp(action - new_action - beta * gauge_change):
                jumps_passed += 1
                charge, action = charge + charge_change, new_action
                _copy(jumped, angles)
                if guided:
                    _add(flat_mode_change, modes)

        # With nothing to test, the whole stretch is one visit to the patch.
        sweeps = stretches[stretch]
        visits, passes = (sweeps * round(2 * field.size / patch.links), 1) if guided else (min(sweeps, 1), sweeps)
        for _ in range(visits):
            top = 0 if rows == time else int(rng.random() * time)
            left = 0 if columns == space else int(rng.random() * space)
            if not whole:
                _exchange(field, before, columns, top, left, False)
            for site in range(size):
                block[patch.places[site]] = before[site]
            around_time, around_space = phases[0], phases[1]
            for move in range(4 * passes):
                turn = move % 4
                pick = turn + int(rng.random() * (4 - turn))
                sublattice = order[pick]
                order[pick], order[turn] = order[turn], sublattice
                accepted, seam_shift = move_sublattice(
                    block, patch, sublattice, generators, work, log2_ratios, beta, step_size
                )
                links_accepted += accepted
                if sublattice < 2:
                    around_time += seam_shift / TURN
                else:  # a link along space enters its own plaquette with a minus sign
                    around_space -= seam_shift / TURN
            for site in range(size):
                after[site] = block[patch.places[site]]

            # The weights follow h from the patch's corner. Followed from the origin, it differs by a multiple of Q.
            charge_change, time_share, space_share = _compare(before, after, patch.weights, flat_change)
            around_time += time_share + charge_change * left / space
            around_space += space_share - charge_change * top / time
            if guided:
                multiply(change, guide.along_space[left : left + columns], half_done)
                multiply(guide.along_time[top : top + rows].T, half_done, mode_change)
                new_action = _guide_action(
                    guide, modes, flat_mode_change, charge + charge_change, around_time, around_space
                )
                if rng.random() >= np.exp(action - new_action):
                    continue
                action = new_action
                _add(flat_mode_change, modes)
            tests_passed += 1
            charge += charge_change
            phases[0], phases[1] = around_time, around_space
            _copy(after, before)
            if not whole:
                _exchange(field, before, columns, top, left, True)

    return Tally(links_accepted, tests_passed, jumps_passed, action)
