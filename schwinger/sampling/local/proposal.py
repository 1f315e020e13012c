"""The proposal of the order-statistics paper: many local Metropolis sweeps, with or without the guide."""

from typing import NamedTuple

import numpy as np

from schwinger.lattice.flux import holonomy, links_from_flux
from schwinger.lattice.gauge import curl, plaquette_angles, topological_charge
from schwinger.sampling.guide.tables import Guide
from schwinger.sampling.local.guide_modes import guide_tables
from schwinger.sampling.local.metropolis import TURN, make_patch, sorted_by_parity
from schwinger.sampling.local.sweeps import run_sweeps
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
    """Proposes the field that results from many sweeps.

    The sweeps are reversible with respect to exp(-S_g - S_guide). So the global step accepts their result on the change
    of X - S_guide, where X is the estimate of the fermion action.
    """

    def __init__(self, target: Target, guide: Guide | None, sweeps: int, step_size: float, patch_side: int) -> None:
        """The guide's one harmonic acts as a shift of beta. Its other terms get a Metropolis test after each patch."""
        self._target, shape = target, target.action.shape
        self._guide = guide
        self._beta = float(target.action.beta + (0 if guide is None else guide.harmonics[0]))
        self._tables = guide_tables(guide)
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
        angles = curl(np.rint(links * (TURN / (2 * np.pi))))
        field = sorted_by_parity(angles.astype(np.int64)).astype(np.int32, order="C")
        phases = holonomy(links) / (2 * np.pi) % 1
        # A jump is as likely after the last sweep as before the first, so the sequence is as likely backwards.
        jumps = np.flatnonzero(rng.random(self._sweeps + 1) < _JUMP_PROBABILITY)
        tally = run_sweeps(
            field,
            phases,
            np.diff(np.concatenate([[0], jumps, [self._sweeps]])),
            self._beta,
            self._step_size,
            self._patch,
            self._tables,
            rng.integers(1, 2**32, (4, self._patch.inside.shape[1]), dtype=np.uint32),
            rng,
        )
        sorted_by_parity(angles)[...] = field * (2 * np.pi / TURN)
        visits = self._sweeps * round(links.size / self._patch.links)
        return Swept(
            links_from_flux(angles, 2 * np.pi * phases),
            moved=bool(tally.jumps_passed or (tally.tests_passed and tally.links_accepted)),
            jumps=jumps.size,
            link_acceptance=tally.links_accepted / (visits * self._patch.links),
            guide_acceptance=1.0 if self._guide is None else tally.tests_passed / visits,
            guide_action=tally.guide_action,
        )
