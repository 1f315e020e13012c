"""The weights that turn a chain's steps into means under the wanted action. Their product is the weight of a step.

audit    exp(X - S), which removes a stochastic determinant's bias
charge   undoes `flatten_charge`
sign     of the determinant, or of a Kentucky estimate
point    exp(S - S'), which leads to another action S'
theta    cos θQ. The sine adds only an imaginary part, since Q and -Q weigh the same
"""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from schwinger.lattice.action import Action, sign_of_power
from schwinger.measurement.steps import Steps
from schwinger.measurement.visits import UNSEEN_VISITS, Visits
from schwinger.observables.definitions import FieldFunction, determinant_of
from schwinger.statistics import guards
from schwinger.statistics.problems import Problem

COLUMNS = {"audit": "log_weight", "charge": "log_charge_weight", "sign": "sign"}
LOGARITHMS = ("audit", "charge", "point")
ACCIDENTAL = {"audit", "point"}


class Factors(NamedTuple):
    """For each chain, or None where they would all be 1."""

    accidental: list[np.ndarray] | None
    """Those that would best be even."""
    intended: list[np.ndarray] | None

    @property
    def product(self) -> list[np.ndarray] | None:
        """With the mean modulus 1."""
        if not (parts := [part for part in self if part is not None]):
            return None
        chains = [np.prod(chain, axis=0) for chain in zip(*parts, strict=True)]
        scale = np.abs(np.concatenate(chains)).mean()
        return [chain / scale for chain in chains]


class Weights:
    def __init__(self, steps: Steps, sampled: Action, wanted: Action, theta: float) -> None:
        self._steps, self._sampled, self._wanted, self._theta = steps, sampled, wanted, theta
        self._new_fermions = sampled.sea != wanted.sea
        # Imported fields were drawn with |det D|, and may have come without its sign.
        self._lacks_sign = sampled.has_sign and "sign" not in steps.recorded

    @property
    def sources(self) -> list[FieldFunction]:
        """The determinants that the weights need. If there are any, only the saved steps have weights."""
        sea = (*self._sampled.sea, *self._wanted.sea) if self._new_fermions or self._lacks_sign else ()
        return [determinant_of(dirac) for dirac, _ in sea]

    def factors(self, steps: list[np.ndarray], without: Collection[str] = ()) -> Factors:
        def product(kinds: list[str]) -> list[np.ndarray] | None:
            if not kinds or not any(map(len, steps)):
                return None
            logs, signs = ([np.full(len(at), start) for at in steps] for start in (0.0, 1.0))
            for kind in kinds:
                for log, sign, column, at in zip(logs, signs, self._columns[kind], steps, strict=True):
                    if kind in LOGARITHMS:
                        log += column[at]
                    else:
                        sign *= column[at]
            largest = np.concatenate(logs).max()
            return [sign * np.exp(log - largest) for log, sign in zip(logs, signs, strict=True)]

        kinds = [kind for kind in self.kinds if kind not in without]
        return Factors(*(product([kind for kind in kinds if (kind in ACCIDENTAL) == side]) for side in (True, False)))

    @cached_property
    def kinds(self) -> list[str]:
        present = {kind: column in self._steps.recorded for kind, column in COLUMNS.items()}
        present["sign"] |= self._sampled.has_sign or self._wanted.has_sign
        present["point"] = self._new_fermions or self._sampled.beta != self._wanted.beta
        present["theta"] = bool(self._theta)
        return [kind for kind in present if present[kind]]

    @cached_property
    def _columns(self) -> dict[str, list[np.ndarray]]:
        """At every step. What needs the field is NaN at a step whose field was not saved."""
        recorded, sampled, wanted = self._steps.recorded, self._sampled, self._wanted
        columns = {kind: recorded[column] for kind, column in COLUMNS.items() if column in recorded}
        columns["theta"] = [np.cos(self._theta * charge) for charge in recorded["charge"]]
        slope = (wanted.beta - sampled.beta) * sampled.volume  # S_g = beta V (1 - plaquette)
        columns["point"] = [slope * (plaquette - 1) for plaquette in recorded["plaquette"]]
        if self.sources:
            (old_logs, old_signs), (logs, signs) = map(self._fermion_weights, (sampled, wanted))
            columns["point"] = [log + new - old for log, new, old in zip(columns["point"], logs, old_logs, strict=True)]
            if "sign" in columns:  # less the old determinant's share, which leaves that of a Kentucky estimate
                signs = [np.prod(chain, axis=0) for chain in zip(columns["sign"], old_signs, signs, strict=True)]
            columns["sign"] = signs
        return columns

    def _fermion_weights(self, action: Action) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """-S_fermion and the sign of the weight."""
        logs, signs = ([np.full(len(steps), np.nan) for steps in self._steps.all] for _ in range(2))
        for chain, saved in enumerate(self._steps.saved):
            logs[chain][saved], signs[chain][saved] = 0, 1
            for dirac, power in action.sea:
                log_dets, own_signs = self._steps.on_fields(determinant_of(dirac))[chain].T
                logs[chain][saved] += power * log_dets
                signs[chain][saved] *= sign_of_power(own_signs, power)
        return logs, signs

    @cached_property
    def faults(self) -> list[Problem]:
        """What the weights of the visited fields cannot show: sectors that were rare, and are not at the new point."""
        if not self._new_fermions or "charge" not in self._steps.recorded:
            return []
        visits, count = len(Visits(self._steps.recorded, self._steps.all).lengths), sum(map(len, self._steps.all))
        gain = math.exp(min(_log_suppression(self._wanted) - _log_suppression(self._sampled), 100))
        if visits >= guards.FEWEST_STAYS or UNSEEN_VISITS * (gain - 1) < math.sqrt(count):
            return []
        seen = f"fields with Q ≠ 0 may weigh {gain:.2g} times more at the new point, and were visited {visits} times"
        return [Problem("rare sectors", seen, "run with flatten_charge, or nearer to the point")]

    def reworded(self, fault: Problem) -> Problem:
        """The guard on uneven weights does not know where these came from."""
        if fault.kind == "uneven weights" and "point" in self.kinds:
            return replace(fault, cure="choose a point nearer to the ensemble's own, or run there")
        return fault


def _log_suppression(action: Action) -> float:
    """Of one unit of charge by the fermions, at most: each flavour has a mode that falls from the free gap."""
    gap = action.free_gap
    return sum(
        power * dirac.flavours * math.log(min(1, dirac.topological_eigenvalue / gap)) for dirac, power in action.sea
    )
