"""Guards that need more than one observable's own values: the chain's movement, its slowest mode and its topology."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from schwinger.statistics import guards
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.gamma import Chains

SLOWEST_MODE_LENGTH = 25  # in units of the slowest loop's tau_int
FEWEST_MOVES = guards.TOTAL_LENGTH // 2  # n equally long stays alone make the run 2n times tau_int long
FEWEST_SECTOR_PROPOSALS = 10
FEWEST_VISITS, FEWEST_UNEVEN_VISITS = 50, 300  # to Q ≠ 0, counted as if they were equally long
SYMPTOMS_OF_RARE_SECTORS = ("rarely changes", "rare values")
UNSEEN_VISITS = 3  # a run that expects three visits sees none once in twenty times


def barely_moves(plaquette: Chains) -> list[str]:
    """The plaquette changes whenever the field does, so this also works for imported chains."""
    frozen = any(len(chain) >= guards.FEWEST_STAYS and guards.effective_stays([chain]) < 2 for chain in plaquette)
    if not frozen and not guards.rarely_changes(plaquette, FEWEST_MOVES):
        return []
    longest = max(guards.stays(chain)[1].max() for chain in plaquette)
    return [
        f"rarely changes: the field moved in {guards.count_changes(plaquette)} of {sum(map(len, plaquette))} steps and "
        f"once stood still for {longest}; raise the acceptance (guide, noise reduction, method) or steps"
    ]


def not_in_equilibrium(loops: Mapping[str, Estimate], steps: int) -> list[str]:
    """A fast observable has a small share of the slowest mode too, which its own window does not reach."""
    problems = [
        problem for loop in loops.values() for problem in loop.problems if guards.kind(problem) == "chains disagree"
    ]
    tau_int, name = max((loop.tau_int or 0, name) for name, loop in loops.items())
    if steps < SLOWEST_MODE_LENGTH * tau_int:
        problems.append(
            f"too short: {steps} steps in all against tau_int = {tau_int:.1f} of {name}; "
            f"raise steps by a factor {2 * guards.TOTAL_LENGTH * tau_int / steps:.0f} or more"
        )
    return problems


def frozen_topology(charge: Chains, proposals: float | None) -> list[str]:
    """Q = 0 may rightly hold a chain while other sectors are offered. No other sector may, since -Q weighs the same."""
    changes = guards.count_changes(charge)
    if max(changes, proposals or 0) < FEWEST_SECTOR_PROPOSALS:
        if proposals is None:
            seen = f"Q changed {changes} times, and nothing shows that other sectors were proposed"
        else:
            seen = f"only {proposals:.0f} proposals were in another topological sector"
        return [f"frozen topology: {seen}; raise steps, or use a proposal that changes Q, such as direct"]
    visits = _visit_lengths(charge)
    if guards.FEWEST_STAYS * visits @ visits > max(sum(map(len, charge)), guards.FEWEST_STAYS) ** 2:
        return [
            f"frozen topology: Q changed {changes} times and once stayed away from 0 for {visits.max():.0f} steps; "
            "raise steps, or use a proposal that changes Q, such as direct"
        ]
    return []


def judged_on_sectors(result: Estimate, charge: Chains, sector_step: float) -> Estimate:
    """For an observable that moves by up to `sector_step` with Q. That is infinite for a function of Q alone."""
    if result.obs is None or sector_step == 0:
        return result
    visits = _visit_lengths(charge)
    if math.isinf(sector_step):
        found = _uneven_visits(visits)
    else:
        found = _unseen_visits(visits, sector_step / sum(map(len, charge)), result.error or 0)
    if not found:
        return result
    rest = [problem for problem in result.problems if guards.kind(problem) not in SYMPTOMS_OF_RARE_SECTORS]
    return replace(result, problems=(*found, *rest))


def _unseen_visits(visits: np.ndarray, shift_per_step: float, error: float) -> list[str]:
    """Would a few more visits to Q ≠ 0 exceed the error? Once there are many, the values show what they add."""
    length = visits.mean() if len(visits) else 1
    if len(visits) >= guards.FEWEST_STAYS or UNSEEN_VISITS * length * shift_per_step < error:
        return []
    return [_too_few_visits(len(visits), guards.FEWEST_STAYS)]


def _uneven_visits(visits: np.ndarray) -> list[str]:
    """A visit that may end with the same chance on every step has the variance h (h - 1) about its mean length h.

    Much more means that some fields hold the chain. Most runs then miss the longest visits, and give both too low a
    share of Q ≠ 0 and too small an error.
    """
    if not len(visits):
        return [_too_few_visits(0, FEWEST_VISITS)]
    effective, length = visits.sum() ** 2 / (visits @ visits), visits.mean()
    needed = FEWEST_UNEVEN_VISITS if visits.var() > 2 * length * (length - 1) else FEWEST_VISITS
    return [] if effective >= needed else [_too_few_visits(len(visits), needed * len(visits) / effective)]


def _too_few_visits(seen: int, needed: float) -> str:
    return (
        f"rare sectors: this depends strongly on Q, and the chains made {seen} visit{'s' * (seen != 1)} to Q ≠ 0 "
        f"where it takes {math.ceil(needed)} or more; raise steps"
    )


def _visit_lengths(charge: Chains) -> np.ndarray:
    return np.concatenate([lengths[values != 0] for values, lengths in map(guards.stays, charge)]).astype(float)
