"""The proposal of the order-statistics paper: many local Metropolis sweeps, with or without the guide."""

from typing import NamedTuple

import numpy as np

from schwinger.lattice.flux import holonomy, links_from_flux
from schwinger.lattice.gauge import plaquette_angles, topological_charge
from schwinger.sampling.guide.tables import Guide, hartley, hartley_matrix
from schwinger.sampling.local.sweeps import TURN, GuideTables, Patch, run_sweeps
from schwinger.sampling.step import Info, State, Target, global_step, no_move

_JUMP_PROBABILITY = 1 / 16


class Swept(NamedTuple):
    links: np.ndarray
    moved: bool
    jumps: int
    link_acceptance: float
    guide_acceptance: float
    guide_action: float  # as the kernel followed it, without the pointwise part


class LocalProposal:
    """Reversible with respect to exp(-S_g - S_guide), so the global step judges Δ(X - S_guide)."""

    def __init__(self, target: Target, guide: Guide | None, sweeps: int, step_size: float, patch_side: int) -> None:
        """The guide has one harmonic, which the sweeps take as a shift of beta. The rest is tested after each patch."""
        self._target, shape = target, target.action.shape
        self._guide = guide
        self._beta = float(target.action.beta + (0 if guide is None else guide.harmonics[0]))
        self._tables = _guide_tables(shape, guide)
        self._later, self._right = (np.roll(np.arange(size), -1) for size in shape)
        self._sweeps = sweeps
        self._step_size = float(step_size)
        self._patch = make_patch(shape, max(shape) if guide is None else patch_side)

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        swept = self.sweep(state.links, rng)
        if swept.moved:
            change = self._guide_action(state.links) - self._guide_action(swept.links)
            state, info = global_step(state, swept.links, topological_charge(swept.links), change, self._target, rng)
        else:
            state, info = no_move(state)
        return state, info._replace(sector_offers=info.sector_offers + swept.jumps)

    def _guide_action(self, links: np.ndarray) -> float:
        return 0.0 if self._guide is None else self._guide.action(plaquette_angles(links), holonomy(links))

    def sweep(self, links: np.ndarray, rng: np.random.Generator) -> Swept:
        # Rounding the links, not the plaquettes, keeps the total flux a whole number of turns.
        temporal, spatial = np.rint(links * (TURN / (2 * np.pi))).astype(np.int64)
        field = (temporal + spatial[self._later] - temporal.take(self._right, axis=1) - spatial).astype(np.int32)
        phases = holonomy(links) / (2 * np.pi)
        modes = np.empty(0) if self._guide is None else hartley(field * (2 * np.pi / TURN)).ravel()
        # A jump is as likely after the last sweep as before the first, so the sequence is as likely backwards.
        jumps = np.flatnonzero(rng.random(self._sweeps + 1) < _JUMP_PROBABILITY)
        tally = run_sweeps(
            field,
            phases,
            modes.astype(np.float32),
            np.diff(np.concatenate([[0], jumps, [self._sweeps]])),
            self._beta,
            self._step_size,
            self._patch,
            self._tables,
            rng.integers(1, 2**32, (4, self._patch.places.size // 2), dtype=np.uint32),
            rng,
        )
        visits = self._sweeps * round(links.size / self._patch.links)
        return Swept(
            links_from_flux(field * (2 * np.pi / TURN), 2 * np.pi * (phases % 1)),
            moved=bool(tally.jumps_passed or (tally.tests_passed and tally.links_accepted)),
            jumps=jumps.size,
            link_acceptance=tally.links_accepted / (visits * self._patch.links),
            guide_acceptance=1.0 if self._guide is None else tally.tests_passed / visits,
            guide_action=tally.guide_action,
        )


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

    weights = np.array([-(space - 1 - column) / space, (time - 1 - row) / time]).reshape(2, -1)
    links = int(seam_sizes.sum() - inside.sum())
    return Patch(rows, columns, links, places.ravel().astype(np.uint32), runs, inside, seams, seam_sizes, weights)


def _guide_tables(shape: tuple[int, int], guide: Guide | None) -> GuideTables:
    if guide is None:
        nothing = np.empty((0, 0), np.float32)
        return GuideTables(nothing, nothing, nothing, np.empty(0), np.empty((0, 0)))
    along_time, along_space = (np.tile(hartley_matrix(size).astype(np.float32), (2, 1)) for size in shape)
    kernels = guide.kernels.reshape(2, -1).astype(np.float32)
    return GuideTables(along_time, along_space, kernels, guide.sectors, guide.holonomy)
