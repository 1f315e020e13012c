"""The guards on a chain's visits to the topological sectors Q ≠ 0."""

import math
from collections.abc import Mapping

import numpy as np

from schwinger.statistics import guards
from schwinger.statistics.gamma import Chains
from schwinger.statistics.problems import Problem
from schwinger.wording import counted

FEWEST_SECTOR_PROPOSALS = 10
FEWEST_VISITS, FEWEST_UNEVEN_VISITS = 50, 300  # counted as if they were equally long
UNSEEN_VISITS = 3.0  # a run that expects three visits sees none once in twenty times
_FLOW_MARGIN = 30  # the sum of small probabilities of acceptance rests on a few large ones, and is usually too low
_FLATTENED_VISITS = 0.15  # for each step that moves the field
_WORTH_FLATTENING = 0.25  # the share of Q ≠ 0 below which it is


class Visits:
    """Those that the given `steps` of each chain show."""

    def __init__(self, histories: Mapping[str, Chains], steps: Chains) -> None:
        self._histories = histories
        self._charge = [chain[at] for chain, at in zip(histories["charge"], steps, strict=True) if len(at)]
        self._count = sum(map(len, self._charge))
        stays = map(guards.stays, self._charge)
        self.lengths = np.concatenate([np.empty(0), *(lengths[values != 0] for values, lengths in stays)])

    def _total(self, column: str) -> float | None:
        return sum(map(np.sum, self._histories[column])) if column in self._histories else None

    def frozen(self) -> list[Problem]:
        """Q = 0 may rightly hold a chain while other sectors are offered. No other may, since -Q weighs the same."""
        changes, proposals = guards.count_changes(self._charge), self._total("sector_proposals")
        cure = "raise steps, or use `proposal.method: auto`"
        if max(changes, proposals or 0) < FEWEST_SECTOR_PROPOSALS:
            if proposals is None:
                seen = f"Q changed {changes} times, and nothing shows that other sectors were proposed"
            else:
                seen = f"only {proposals:.0f} proposals were in another topological sector"
            return [Problem("frozen topology", seen, cure)]
        if guards.FEWEST_STAYS * self.lengths @ self.lengths > max(self._count, guards.FEWEST_STAYS) ** 2:
            seen = f"Q changed {changes} times and once stayed away from 0 for {self.lengths.max():.0f} steps"
            return [Problem("frozen topology", seen, cure)]
        return []

    def too_few(self, sector_step: float, error: float) -> list[Problem]:
        """For a result that moves by up to `sector_step` with Q. That is infinite for a function of Q alone."""
        needed = self._needed_for_charge() if math.isinf(sector_step) else self._needed_for(sector_step, error)
        if (made := len(self.lengths)) >= needed:
            return []
        visits = f"{counted(made, 'visit')} to Q ≠ 0 where it takes {math.ceil(needed)} or more"
        seen = f"this depends strongly on Q, and the chains made {visits}"
        return [Problem("rare sectors", seen, *self._cure(needed))]

    def _needed_for(self, sector_step: float, error: float) -> float:
        """Would a few more visits exceed the error? Once there are many, the values show what they add."""
        unseen = UNSEEN_VISITS
        if len(self.lengths):
            unseen *= self.lengths.mean() * self._unevenness  # the length of the visit that a typical step is in
        elif (flow := self._total("sector_flow")) is not None:  # the offers tell how many visits were to be expected
            unseen = min(unseen, _FLOW_MARGIN * flow)
        return 0 if unseen * sector_step < error * self._count else guards.FEWEST_STAYS * self._unevenness

    def _needed_for_charge(self) -> float:
        """A visit that may end with the same chance on every step has the variance h (h - 1) about its mean length h.

        Much more means that some fields hold the chain. Most runs then miss the longest visits, and give both too low
        a share of Q ≠ 0 and too small an error.
        """
        if not len(lengths := self.lengths):
            return FEWEST_VISITS
        is_heavy_tailed = lengths.var() > 2 * lengths.mean() * (lengths.mean() - 1)
        return (FEWEST_UNEVEN_VISITS if is_heavy_tailed else FEWEST_VISITS) * self._unevenness

    @property
    def _unevenness(self) -> float:
        """How many of these visits are worth one of equally long visits."""
        return 1 / guards.weight_share(self.lengths) if len(self.lengths) else 1.0

    def _cure(self, needed: float) -> tuple[str, int]:
        """What to change, if it is more than the steps, and the steps of a chain that would do."""
        plaquette = [chain for chain in self._histories["plaquette"] if len(chain)]
        steps = sum(map(len, plaquette)) / len(plaquette)
        if "log_charge_weight" in self._histories or self.lengths.sum() > _WORTH_FLATTENING * self._count:
            return "", _rounded(1.5 * steps * needed / max(1, len(self.lengths)))
        sectors = 1 + int(max(np.abs(chain).max() for chain in self._charge))
        visits = _FLATTENED_VISITS * max(1, guards.count_changes(plaquette))
        steps = _rounded(steps * FEWEST_UNEVEN_VISITS / visits)
        return f"run with `flatten_charge: {sectors}` and `steps: {steps}`, in a new folder", steps


def _rounded(steps: float) -> int:
    return 100 * math.ceil(steps / 100)
