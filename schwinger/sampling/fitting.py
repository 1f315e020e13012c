"""Fitting the guide to exact determinants of fields drawn ever nearer to the target."""

from functools import cached_property

import numpy as np

from schwinger.lattice.flux import links_from_flux
from schwinger.sampling.flow import NEIGHBOUR_SHARE, Flow
from schwinger.sampling.guide import Guide, hartley
from schwinger.sampling.guide_basis import GuideBasis, widened
from schwinger.sampling.target import Target
from schwinger.sampling.warmup import Memory

_ROUNDS = (150, 200, 400, 1200)  # fields per round up to 32 x 32. Larger lattices, whose fields cost more, take fewer.
_SITES_PER_PIECE = 2**19


class GuideFit:
    """Each round draws fields from the flow, and fits S_g + S_fermion + log q, which is constant for a perfect flow.

    The flow's kernel acts on its Gaussian field and that of the local sweeps on the angles themselves, so the last
    round also fits a second guide, for the sweeps, to S_fermion.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        share = max(0.3, min(1.0, 32 / np.sqrt(target.volume)))
        self._rounds = [max(100, round(share * fields)) for fields in _ROUNDS]

    @cached_property
    def _flow_basis(self) -> GuideBasis:
        return GuideBasis(self._target, harmonics=3)

    @cached_property
    def _sweep_basis(self) -> GuideBasis:
        return GuideBasis(self._target, harmonics=1)

    def flow_guide(self, memory: Memory) -> Guide:
        return widened(self._flow_basis.guide(memory["flow_guide"]), self._target, memory["excess_scatter"])

    def sweep_guide(self, memory: Memory) -> Guide:
        """Like the flow, it offers Q ≠ 0 more often than the target has it."""
        guide = widened(self._sweep_basis.guide(memory["sweep_guide"]), self._target, memory["excess_scatter"])
        neutral = Flow(self._target, self.flow_guide(memory)).neutral_share
        guide.sectors[1:] -= np.log1p(NEIGHBOUR_SHARE * neutral / max(1 - neutral, 0.005))
        return guide

    def advance(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        if piece == 0:
            memory.update(flow_guide=self._flow_basis.first_guess, fit_round=0)
        rows = list(memory.pop("fit_rows", []))
        wanted = self._rounds[memory["fit_round"]]
        flow = Flow(self._target, self._flow_basis.guide(memory["flow_guide"]), for_fitting=True)
        for _ in range(min(wanted - len(rows), 1 + _SITES_PER_PIECE // self._target.volume)):
            rows.append(self._draw_row(flow, rng))
        if len(rows) < wanted:
            memory["fit_rows"] = np.array(rows)
            return False

        table = np.array(rows)
        residuals, fermion_actions = table[:, :2].T
        flow_features, sweep_features = np.split(table[:, 2:], [memory["flow_guide"].size], axis=1)
        memory["flow_guide"], memory["excess_scatter"] = self._flow_basis.refit(
            memory["flow_guide"], flow_features, residuals
        )
        memory["fit_round"] += 1
        if memory["fit_round"] < len(self._rounds):
            return False
        guess = self._sweep_basis.first_guess
        residuals = fermion_actions - sweep_features @ guess
        memory["sweep_guide"], _ = self._sweep_basis.refit(guess, sweep_features, residuals)
        return True

    def _draw_row(self, flow: Flow, rng: np.random.Generator) -> np.ndarray:
        offset = np.inf
        while offset == np.inf:
            sector, noise = flow.draw_sector(rng), rng.standard_normal(self._target.shape)
            angles, offset = flow.angles(noise, sector)
        fermion_action = self._target.fermion_action(links_from_flux(angles, sector.phases))
        return np.concatenate(
            [
                [offset + fermion_action - flow.log_excess(sector), fermion_action],
                self._flow_basis.features(angles, flow.modes(noise, sector), sector.phases),
                self._sweep_basis.features(angles, hartley(angles), sector.phases),
            ]
        )
