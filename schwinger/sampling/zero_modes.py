"""Flattening for operators with exact zero modes.

A field of index ν carries the factor m^|ν| for each flavour, and the index is not always the geometric charge Q. At a
tiny mass, the few fields with Q ≠ 0 and ν = 0 would outweigh the rest of their sector, while those that carry the
condensate stayed rare. So a chain with `flatten_charge` gives the zero modes a larger mass, and its weights undo that.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log, sqrt

import numpy as np

from schwinger.lattice.action import Action

_CONDENSATE = 0.16  # of one massless flavour, in units of g


@dataclass(frozen=True)
class LiftedAction(Action):
    """The weight is multiplied by exp(`lift`), which counts up to `sectors` zero modes."""

    sectors: int = 0

    @cached_property
    def _lift_per_mode(self) -> float:
        """At m = 1/ΣV, the index ±1 is about as likely as 0. In a small box the free gap takes the place of 1/ΣV."""
        mass = min(sqrt(self.beta) / (_CONDENSATE * self.volume), self.free_gap / 2)
        return sum(power * log(max(1.0, mass / dirac.mass)) for dirac, power in self.sea)

    def lift(self, links: np.ndarray) -> float:
        return self._lift_per_mode * min(abs(self.sea[0].dirac.index(links)), self.sectors)

    def signed_fermion_action(self, links: np.ndarray) -> tuple[float, int]:
        action, sign = super().signed_fermion_action(links)
        return action - self.lift(links), sign


def with_lifted_zero_modes(action: Action, sectors: int) -> Action:
    """The action itself, unless sectors are to be flattened and its operators have an index."""
    if sectors and action.sea and all(dirac.has_index for dirac, _ in action.sea):
        return LiftedAction(action.shape, action.beta, action.fermions, sectors)
    return action
