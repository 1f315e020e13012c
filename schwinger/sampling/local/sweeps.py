"""Compiled Metropolis sweeps, with the guide's test and the flux jump between them."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.linalg.lanes import SINGLE_WIDTH
from schwinger.sampling.local.guide_modes import GuideTables, gaussian_action, sector_action
from schwinger.sampling.local.metropolis import RADIANS, TURN, Patch, move_sublattice, sine

ORDERS = np.array(list(permutations(range(4))))  # of the four sublattices


class Tally(NamedTuple):
    links_accepted: int
    tests_passed: int
    jumps_passed: int
    guide_action: float


@kernel(fastmath=FAST_MATH)
def _compare(before: np.ndarray, after: np.ndarray, weights: np.ndarray, change: np.ndarray) -> tuple:
    """Fill `change` in radians. Returns the change of Q and the plaquettes' share in that of h, in turns.

    The sums have a loop to themselves. A loop that also writes is vectorised only if its arrays lie far enough apart in
    memory, so the order of its additions, and with it the chain's bits, would differ from run to run.
    """
    for site in range(before.size):
        change[site] = (np.float32(after[site]) - np.float32(before[site])) * RADIANS
    flux = around_time = around_space = np.float32(0)
    for site in range(before.size):
        difference = change[site]
        flux += difference
        around_time += difference * weights[0, site]
        around_space += difference * weights[1, site]
    return round(flux / (2 * np.pi)), around_time / (2 * np.pi), around_space / (2 * np.pi)


@kernel(fastmath=FAST_MATH)
def _flux_jump(angles: np.ndarray, jumped: np.ndarray, change: np.ndarray, direction: int) -> tuple[float, int]:
    """Spread ±2π over all plaquettes. Returns the change of Σ (1 - cos p) and that of Q."""
    each, remainder = divmod(2**32, angles.size)
    for site in range(angles.size):
        jumped[site] = angles[site] + direction * (each + (site < remainder))
        change[site] = np.float32(np.float64(jumped[site]) - np.float64(angles[site])) * RADIANS
    slope, flux = 0.0, 0.0
    for site in range(angles.size):  # apart from the stores, as in `_compare`
        slope += np.float64(sine(np.int32(angles[site] + direction * (each // 2))))
        flux += np.float64(jumped[site]) - np.float64(angles[site])
    return 2 * np.sin(direction * np.pi / angles.size) * slope, round(flux / TURN)


@kernel()
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    """Several times faster than numba's slice assignment."""
    for index in range(destination.size):
        destination[index] = source[index]


@kernel()
def _exchange(field: np.ndarray, block: np.ndarray, top: int, left: int, to_field: bool) -> None:
    """Copy the patch at (`top`, `left`) to `block`, or back. Both are sorted by parity."""
    _, _, time, space = field.shape
    for a, b, row in np.ndindex(block.shape[:3]):
        t, x = (top + a) // 2 + row - time, (left + b) // 2 - space  # a negative index wraps round the lattice
        for column in range(block.shape[3]):
            if to_field:
                field[(top + a) % 2, (left + b) % 2, t, x + column] = block[a, b, row, column]
            else:
                block[a, b, row, column] = field[(top + a) % 2, (left + b) % 2, t, x + column]


@kernel()
def run_sweeps(
    field: np.ndarray,
    phases: np.ndarray,
    stretches: np.ndarray,
    beta: float,
    step_size: float,
    patch: Patch,
    guide: GuideTables,
    generators: np.ndarray,
    rng: np.random.Generator,
) -> Tally:
    """Do each of the `stretches` of sweeps, with a flux jump between one and the next.

    This changes `field`, the plaquettes sorted by parity, and the holonomy `phases`, in turns from 0 to 1. Each visit
    to a patch takes its place and the order of its sublattices at random, which makes it reversible.
    """
    time, space, rows, columns = 2 * field.shape[2], 2 * field.shape[3], patch.rows, patch.columns
    guided, whole = guide.kernels.size > 0, rows * columns == field.size
    block = field if whole else np.empty((2, 2, rows // 2, columns // 2), np.int32)
    change, jump_change = np.empty(block.shape, np.float32), field.astype(np.float32) * RADIANS
    angles, before, flat_change, flat_jump_change = field.ravel(), block.ravel(), change.ravel(), jump_change.ravel()
    after, jumped = np.empty_like(before), np.empty_like(angles)
    work, log2_ratios = np.empty((4, block.size // 2), np.int32), np.empty(block.size // 2, np.float32)
    modes = np.zeros((len(guide.kernels) // 2, SINGLE_WIDTH), np.float32)
    trial = np.empty((len(modes) + time, SINGLE_WIDTH), np.float32)
    flat_modes, flat_trial = modes.ravel(), trial.ravel()

    def guide_action(change: np.ndarray, top: int, left: int, charge: int, h_0: float, h_1: float) -> float:
        if not guided:
            return 0.0
        return gaussian_action(guide, modes, change, top, left, charge, trial) + sector_action(guide, charge, h_0, h_1)

    charge = field.sum() >> 32
    action = guide_action(jump_change, 0, 0, charge, phases[0], phases[1])
    _copy(flat_trial, flat_modes)
    links_accepted, tests_passed, jumps_passed = 0, 0, 0

    for stretch, sweeps in enumerate(stretches):
        if stretch > 0:
            gauge_change, charge_change = _flux_jump(angles, jumped, flat_jump_change, 1 if rng.random() < 0.5 else -1)
            new_action = guide_action(jump_change, 0, 0, charge + charge_change, phases[0], phases[1])
            if rng.random() < np.exp(action - new_action - beta * gauge_change):
                jumps_passed, charge, action = jumps_passed + 1, charge + charge_change, new_action
                _copy(jumped, angles)
                _copy(flat_trial, flat_modes)

        # Without a guide there is no test between sweeps, so all of them are made in one visit to the patch.
        visits, passes = (sweeps * round(2 * field.size / patch.links), 1) if guided else (min(sweeps, 1), sweeps)
        for _ in range(visits):
            top = 0 if rows == time else int(rng.random() * time)
            left = 0 if columns == space else int(rng.random() * space)
            if not whole:
                _exchange(field, block, top, left, False)
            _copy(before, after)
            around_time, around_space = phases[0], phases[1]
            order = 0
            for move in range(4 * passes):
                order = order if move % 4 else int(rng.random() * len(ORDERS))
                sublattice = ORDERS[order, move % 4]
                accepted, seam_shift = move_sublattice(
                    after, patch, sublattice, generators, work, log2_ratios, beta, step_size
                )
                links_accepted += accepted
                if sublattice < 2:
                    around_time += seam_shift / TURN
                else:  # a link along space enters its own plaquette with a minus sign
                    around_space -= seam_shift / TURN

            # `patch.weights` give the change of h as if the patch's corner were the origin. For the true origin, add a
            # term in proportion to the change of Q.
            charge_change, time_share, space_share = _compare(before, after, patch.weights, flat_change)
            around_time += time_share + charge_change * left / space
            around_space += space_share - charge_change * top / time
            around_time, around_space = around_time - np.floor(around_time), around_space - np.floor(around_space)
            new_action = guide_action(change, top, left, charge + charge_change, around_time, around_space)
            if guided and rng.random() >= np.exp(action - new_action):
                continue
            tests_passed, charge, action = tests_passed + 1, charge + charge_change, new_action
            phases[0], phases[1] = around_time, around_space
            _copy(flat_trial, flat_modes)
            _copy(after, before)
            if not whole:
                _exchange(field, block, top, left, True)

    return Tally(links_accepted, tests_passed, jumps_passed, action)
