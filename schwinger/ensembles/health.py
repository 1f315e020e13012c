"""Guards that need more than one observable's own values: the chain's movement, its slowest mode and its topology."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from schwinger.statistics import guards
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.gamma import Chains
from schwinger.statistics.problems import Problem, one_of_each_kind

SLOWEST_MODE_LENGTH = 25  # in units of the slowest loop's tau_int
FEWEST_MOVES = guards.TOTAL_LENGTH // 2  # n equally long stays alone make the run 2n times tau_int long
FEWEST_SECTOR_PROPOSALS = 10
FEWEST_VISITS, FEWEST_UNEVEN_VISITS = 50, 300  # to Q ≠ 0, counted as if they were equally long
SYMPTOMS_OF_RARE_SECTORS = ("rarely changes", "rare values")
UNSEEN_VISITS = 3  # a run that expects three visits sees none once in twenty times


class Samples(NamedTuple):
    """What a result is the mean of, for each chain. A function of means comes as its first-order expansion."""

    values: Chains
    weights: Chains | None
    steps: Chains
    """Where the values were measured, as indices into the histories."""
    sector_step: float = 0.0
    """How far one unit of charge can move the value, where topology dominates it. Infinite for a function of Q."""


@dataclass(frozen=True)
class Health:
    """The verdicts of one ensemble."""

    histories: Mapping[str, Chains]
    """Each column that all chains recorded, less the discarded steps. A chain may be empty."""
    loops: Mapping[str, Estimate]
    """The raw means of the square loops, judged on their own values only."""
    advice: Sequence[str]

    def judge(self, result: Estimate, samples: Samples) -> Estimate:
        """Every result passes through here. Its parents have already, if it is a function of means."""
        if result.obs is not None:
            charge = [chain[steps] for chain, steps in zip(self.histories["charge"], samples.steps, strict=True)]
            result = judged_on_sectors(result, _filled(charge), samples.sector_step)
        faults = [*self.faults, *(fault for fault in result.faults if fault.kind != "advice")]
        if faults and self.advice:
            faults.append(Problem("advice", " ".join(self.advice)))
        return replace(result, faults=one_of_each_kind(faults))

    @cached_property
    def faults(self) -> tuple[Problem, ...]:
        """What is wrong with the chains themselves, and so with every observable."""
        if self.loops["plaquette"].obs is None:
            return self.loops["plaquette"].faults
        plaquette, proposals = _filled(self.histories["plaquette"]), self.histories.get("sector_proposals")
        return one_of_each_kind(
            barely_moves(plaquette)
            + not_in_equilibrium(self.loops, sum(map(len, plaquette)), len(plaquette))
            + frozen_topology(_filled(self.histories["charge"]), sum(map(np.sum, proposals)) if proposals else None)
        )


def _filled(chains: Chains) -> list[np.ndarray]:
    return [chain for chain in chains if len(chain)]


def barely_moves(plaquette: Chains) -> list[Problem]:
    """The plaquette changes whenever the field does, so this also works for imported chains."""
    frozen = any(len(chain) >= guards.FEWEST_STAYS and guards.effective_stays([chain]) < 2 for chain in plaquette)
    if not frozen and not guards.rarely_changes(plaquette, FEWEST_MOVES):
        return []
    longest = max(guards.stays(chain)[1].max() for chain in plaquette)
    moves, steps = guards.count_changes(plaquette), sum(map(len, plaquette))
    seen = f"the field moved in {moves} of {steps} steps and once stood still for {longest}"
    return [Problem("rarely changes", seen, "raise the acceptance (guide, noise reduction, method) or steps")]


def not_in_equilibrium(loops: Mapping[str, Estimate], steps: int, chains: int) -> list[Problem]:
    """A fast observable has a small share of the slowest mode too, which its own window does not reach."""
    problems = [fault for loop in loops.values() for fault in loop.faults if fault.kind == "chains disagree"]
    tau_int, name = max((loop.tau_int or 0, name) for name, loop in loops.items())
    if steps < SLOWEST_MODE_LENGTH * tau_int:
        seen = f"{steps} steps in all against tau_int = {tau_int:.1f} of {name}"
        problems.append(Problem("too short", seen, steps=round(2 * guards.TOTAL_LENGTH * tau_int / chains)))
    return problems


def frozen_topology(charge: Chains, proposals: float | None) -> list[Problem]:
    """Q = 0 may rightly hold a chain while other sectors are offered. No other sector may, since -Q weighs the same."""
    changes, cure = guards.count_changes(charge), "raise steps, or use a proposal that changes Q, such as direct"
    if max(changes, proposals or 0) < FEWEST_SECTOR_PROPOSALS:
        if proposals is None:
            seen = f"Q changed {changes} times, and nothing shows that other sectors were proposed"
        else:
            seen = f"only {proposals:.0f} proposals were in another topological sector"
        return [Problem("frozen topology", seen, cure)]
    visits = _visit_lengths(charge)
    if guards.FEWEST_STAYS * visits @ visits > max(sum(map(len, charge)), guards.FEWEST_STAYS) ** 2:
        seen = f"Q changed {changes} times and once stayed away from 0 for {visits.max():.0f} steps"
        return [Problem("frozen topology", seen, cure)]
    return []


def judged_on_sectors(result: Estimate, charge: Chains, sector_step: float) -> Estimate:
    """For an observable that moves by up to `sector_step` with Q. That is infinite for a function of Q alone."""
    if sector_step == 0:
        return result
    visits = _visit_lengths(charge)
    if math.isinf(sector_step):
        found = _uneven_visits(visits)
    else:
        found = _unseen_visits(visits, sector_step / sum(map(len, charge)), result.error or 0)
    if not found:
        return result
    rest = [fault for fault in result.faults if fault.kind not in SYMPTOMS_OF_RARE_SECTORS]
    return replace(result, faults=(*found, *rest))


def _unseen_visits(visits: np.ndarray, shift_per_step: float, error: float) -> list[Problem]:
    """Would a few more visits to Q ≠ 0 exceed the error? Once there are many, the values show what they add."""
    length = visits.mean() if len(visits) else 1
    if len(visits) >= guards.FEWEST_STAYS or UNSEEN_VISITS * length * shift_per_step < error:
        return []
    return [_too_few_visits(len(visits), guards.FEWEST_STAYS)]


def _uneven_visits(visits: np.ndarray) -> list[Problem]:
    """A visit that may end with the same chance on every step has the variance h (h - 1) about its mean length h.

    Much more means that some fields hold the chain. Most runs then miss the longest visits, and give both too low a
    share of Q ≠ 0 and too small an error.
    """
    if not len(visits):
        return [_too_few_visits(0, FEWEST_VISITS)]
    effective, length = visits.sum() ** 2 / (visits @ visits), visits.mean()
    needed = FEWEST_UNEVEN_VISITS if visits.var() > 2 * length * (length - 1) else FEWEST_VISITS
    return [] if effective >= needed else [_too_few_visits(len(visits), needed * len(visits) / effective)]


def _too_few_visits(seen: int, needed: float) -> Problem:
    visits = f"{seen} visit{'s' * (seen != 1)} to Q ≠ 0 where it takes {math.ceil(needed)} or more"
    return Problem("rare sectors", f"this depends strongly on Q, and the chains made {visits}", "raise steps")


def _visit_lengths(charge: Chains) -> np.ndarray:
    return np.concatenate([lengths[values != 0] for values, lengths in map(guards.stays, charge)]).astype(float)
