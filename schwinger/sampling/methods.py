"""For each kind of proposal: how warm-up tunes it and finds its first field."""

from collections.abc import Callable
from math import ceil, exp, log, pi, sqrt
from numbers import Real
from typing import Protocol

import numpy as np

from schwinger.errors import InputError
from schwinger.lattice.gauge import as_links, gauge_action, starting_links, topological_charge
from schwinger.sampling.direct import DirectProposal
from schwinger.sampling.fitting import GuideFit
from schwinger.sampling.guide import no_guide
from schwinger.sampling.lingering import SMALL_RENEWAL, Lingering, lingering_share
from schwinger.sampling.local import LocalProposal
from schwinger.sampling.step import Point, Proposal, State, global_step
from schwinger.sampling.target import Target
from schwinger.sampling.warmup import Memory, Stage


class Method(Protocol):
    """Its stages leave the tuning in `memory["tuning"]`, and a first point under the names of Point's fields.

    `tuning["renewal"]` is roughly the share of the field that one accepted step renews.
    """

    stages: list[Stage]

    def proposal(self, memory: Memory) -> Proposal: ...


def remembered_point(memory: Memory) -> Point:
    return Point(*(memory[name] for name in Point._fields))


class LocalMethod:
    _PIECES = 12
    _LINK_ACCEPTANCE = 0.5
    _LEAST_GUIDE_ACCEPTANCE = 0.2

    def __init__(self, target: Target, sweeps: int, guided: bool, hot: bool) -> None:
        self._target, self._sweeps, self._hot = target, sweeps, hot
        self._fit = GuideFit(target) if guided and target.staggered_fields else None
        # Flux only diffuses, so the longest wave takes about this many sweeps to relax.
        self._relaxation = max(target.shape) ** 2 / 8
        self.stages: list[Stage] = [self._thermalise]
        if self._fit:
            self.stages += [self._fit.advance, self._tune_patch]

    def proposal(self, memory: Memory) -> Proposal:
        whole, few = self._local(memory, self._sweeps), ceil(SMALL_RENEWAL * self._relaxation)
        if not self._fit or few >= self._sweeps:
            return whole
        return Lingering(whole, self._local(memory, few, jumps=False), lingering_share(memory["excess_scatter"]))

    def _local(self, memory: Memory, sweeps: int, jumps: bool = True) -> LocalProposal:
        guide = self._fit.sweep_guide(memory) if self._fit and "sweep_guide" in memory else None
        tuning = memory["tuning"]
        return LocalProposal(self._target, guide, sweeps, tuning["step_size"], tuning["patch_side"], jumps)

    def _thermalise(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        """Pure gauge sweeps with no global test, which would never let go of a cold start's large determinant."""
        if piece == 0:
            memory["links"] = starting_links(self._target.shape, self._hot, rng)
            memory["tuning"].update(
                step_size=2 / sqrt(max(self._target.beta, 0.5)),
                patch_side=max(self._target.shape),
                renewal=min(1.0, self._sweeps / self._relaxation),
            )
        self._sweep(memory, int(np.clip(self._relaxation, 100, 1 + 2**27 // self._target.volume)), rng)
        return piece + 1 == self._PIECES

    def _tune_patch(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        """The guide's test passes less often the more links it judges at once, so shrink the patch until it does."""
        tuning = memory["tuning"]
        tuning["patch_side"] = min(tuning["patch_side"], 32)
        acceptance = self._sweep(memory, max(2, min(100, 2**19 // self._target.volume)), rng)
        if acceptance < self._LEAST_GUIDE_ACCEPTANCE and piece > 1:
            tuning["patch_side"] = max(4, 2 * (tuning["patch_side"] // 3))
        tuning["renewal"] = min(1.0, self._sweeps * max(acceptance, 0.01) / self._relaxation)
        return piece + 1 == self._PIECES

    def _sweep(self, memory: Memory, sweeps: int, rng: np.random.Generator) -> float:
        proposal = self._local(memory, sweeps)
        swept = proposal.sweep(memory["links"], rng)
        memory.update(proposal.point(swept.links)._asdict())
        tuning = memory["tuning"]
        tuning["step_size"] = min(pi, tuning["step_size"] * exp(swept.link_acceptance - self._LINK_ACCEPTANCE))
        return swept.guide_acceptance


class DirectMethod:
    _PIECES = 20
    _ACCEPTANCE = 0.4
    _SMALLEST_REFRESH = 1e-3

    def __init__(self, target: Target, guided: bool) -> None:
        self._target = target
        self._fit = GuideFit(target) if guided and target.staggered_fields else None
        self.stages: list[Stage] = [self._fit.advance, self._tune_refresh] if self._fit else [self._tune_refresh]

    def proposal(self, memory: Memory) -> Proposal:
        whole = self._direct(memory, memory["tuning"]["refresh"])
        if not self._fit or whole.refresh <= SMALL_RENEWAL:
            return whole
        small = self._direct(memory, SMALL_RENEWAL, keeps_sector=True)
        return Lingering(whole, small, lingering_share(memory["excess_scatter"]))

    def _direct(self, memory: Memory, refresh: float, keeps_sector: bool = False) -> DirectProposal:
        guide = self._fit.flow_guide(memory) if self._fit else no_guide(self._target.shape)
        return DirectProposal(self._target, guide, refresh, keeps_sector)

    def _tune_refresh(self, memory: Memory, piece: int, rng: np.random.Generator) -> bool:
        """Run with the exact determinant, and lower the refresh fraction from 1 only while too little is accepted.

        The chain starts from a draw of its own: a cold or hot field may lie where the flow is thin, and never leave.
        """
        tuning = memory["tuning"]
        if piece == 0:
            tuning["refresh"], memory["log_refresh"] = 1.0, 0.0
        proposal = self._direct(memory, tuning["refresh"])
        point = remembered_point(memory) if piece else proposal.draw(rng)
        state = State(point, *self._target.exact_estimate(point.links, rng))
        steps = max(5, min(40, 2**18 // self._target.volume))
        acceptance = 0.0
        for _ in range(steps):
            state, outcome = global_step(state, proposal, self._target.exact_estimate, rng)
            acceptance += outcome.probability / steps
        memory.update(state.point._asdict())
        # It may wind up past 0, so that one unlucky piece does not end full redraws.
        wanted = memory["log_refresh"] + (acceptance - self._ACCEPTANCE) * 12 / (piece + 3)
        memory["log_refresh"] = float(np.clip(wanted, log(self._SMALLEST_REFRESH), 0.5))
        tuning["refresh"] = tuning["renewal"] = min(1.0, exp(memory["log_refresh"]))
        return piece + 1 == self._PIECES


class CustomMethod:
    """A user's (links, rng) → (candidate, log q(links | candidate) - log q(candidate | links))."""

    def __init__(
        self, target: Target, move: Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, float]], hot: bool
    ) -> None:
        self._beta, self._move = target.beta, move
        self.stages = LocalMethod(target, sweeps=1, guided=False, hot=hot).stages

    def proposal(self, memory: Memory) -> Proposal:
        return self

    def propose(self, point: Point, rng: np.random.Generator) -> tuple[Point | None, int]:
        match self._move(point.links.copy(), rng):
            case (candidate, log_ratio) if np.shape(candidate) == point.links.shape and _is_log_ratio(log_ratio):
                links = as_links(candidate).copy()
            case _:
                raise InputError(f"a proposal must return links of the shape {point.links.shape} and a log ratio")
        change = gauge_action(links, self._beta) - gauge_action(point.links, self._beta) - float(log_ratio)
        crossed = topological_charge(links) != topological_charge(point.links)
        return Point(links, point.offset + change), int(crossed)


def _is_log_ratio(value: object) -> bool:
    """-∞ is one too: it marks a move that cannot be undone, and is rejected."""
    return isinstance(value, Real) and float(value) < np.inf
