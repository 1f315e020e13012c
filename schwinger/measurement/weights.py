"""The weights that turn a chain's steps into means under the wanted action."""

from collections.abc import Collection
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from schwinger.errors import InputError
from schwinger.lattice.action import Action, sign_of_power
from schwinger.measurement.steps import Steps
from schwinger.measurement.views import Point, weight_action
from schwinger.model.settings import IMPORTED, Settings
from schwinger.observables.forms import FieldFunction
from schwinger.observables.of_fermions import determinant_of
from schwinger.statistics.series import Weighting


class Factor(Enum):
    """A step's weight is the product of those of these that apply."""

    AUDIT = auto()
    """exp(X - S), which removes a stochastic determinant's bias."""
    IMPORTANCE = auto()
    """What imported fields came with, as those of a learned sampler do."""
    POINT = auto()
    """exp(S - S'), which leads to another action S'."""
    FLATTENING = auto()
    """It undoes the flattening and the regulator, with which the chain made rare fields common."""
    DETERMINANT_SIGN = auto()
    """Chains sample |det D|."""
    ESTIMATE_SIGN = auto()
    """A Kentucky estimate of a positive weight can be negative."""
    THETA = auto()
    """cos θQ. The sine adds only an imaginary part, since Q and -Q weigh the same."""
    SECTOR = auto()
    """1 on the fields with the chosen |Q|, and 0 on all others."""


INCIDENTAL = {Factor.AUDIT, Factor.IMPORTANCE, Factor.POINT}
SIGNS = {Factor.DETERMINANT_SIGN, Factor.ESTIMATE_SIGN}
PHASES = {*SIGNS, Factor.THETA}

Columns = list[np.ndarray]


class Weights:
    """Of one ensemble, at one point. A column has an entry for every step, which is NaN if it needs a missing field."""

    def __init__(self, steps: Steps, settings: Settings, point: Point) -> None:
        self._steps, self._settings, self._theta = steps, settings, point.theta
        self._sectors = point.sectors
        self.sampled, self.wanted = weight_action(settings), weight_action(point.settings)
        self.has_new_fermions = self.sampled.sea != self.wanted.sea
        has_log_weight, is_imported = "log_weight" in steps.recorded, settings.proposal.method == IMPORTED
        is_kentucky = settings.determinant.method == "kentucky" and not settings.is_exact
        has_column = "sign" in steps.recorded
        self._has_plugin_sign = has_column and settings.has_plugin_operator
        applies = {
            Factor.AUDIT: has_log_weight and not is_imported,
            Factor.IMPORTANCE: has_log_weight and is_imported,
            Factor.POINT: self.has_new_fermions or self.sampled.beta != self.wanted.beta,
            Factor.FLATTENING: "log_charge_weight" in steps.recorded,
            Factor.DETERMINANT_SIGN: self.wanted.has_sign or self._has_plugin_sign,
            Factor.ESTIMATE_SIGN: has_column and (is_kentucky or not (self.sampled.has_sign or self._has_plugin_sign)),
            Factor.THETA: bool(point.theta),
            Factor.SECTOR: bool(point.sectors),
        }
        self.factors = frozenset(factor for factor in Factor if applies[factor])
        self._known: dict[tuple[bool, frozenset[Factor]], Weighting] = {}

    def sources(self, without: Collection[Factor] = ()) -> list[FieldFunction]:
        """The determinants that the weights need. If there are any, only the saved steps have weights."""
        lacks_signs = self.sampled.has_sign and not self._signs_are_recorded(without)
        sea = (*self.sampled.sea, *self.wanted.sea) if self.has_new_fermions or lacks_signs else ()
        return [determinant_of(dirac) for dirac, _ in sea]

    def weighting(self, on_saved: bool, without: Collection[Factor] = ()) -> Weighting:
        """At the saved steps, or at all. The largest modulus of each part is at most 1."""
        key = on_saved, self.factors - set(without)
        if key not in self._known:
            steps = self._steps.saved if on_saved else self._steps.all
            parts = key[1] & INCIDENTAL, key[1] - INCIDENTAL
            self._known[key] = Weighting(*(self._product(part, steps) for part in parts))
        return self._known[key]

    def normalised(self, on_saved: bool, without: Collection[Factor] = ()) -> Columns:
        """The whole weights, with the mean modulus 1."""
        if (product := self.weighting(on_saved, without).product) is None:
            return [np.ones(len(chain)) for chain in (self._steps.saved if on_saved else self._steps.all)]
        if not (scale := np.abs(np.concatenate(product)).mean()):
            raise InputError(f"--sector: no field that has a weight has |Q| = {self._sectors[0]}")
        return [chain / scale for chain in product]

    @cached_property
    def point_logs(self) -> Columns:
        """S - S'."""
        slope = (self.wanted.beta - self.sampled.beta) * self.sampled.volume  # S_g = beta V (1 - plaquette)
        logs = [slope * (plaquette - 1) for plaquette in self._steps.recorded["plaquette"]]
        if not self.has_new_fermions:
            return logs
        old, new = self._determinants(self.sampled)[0], self._determinants(self.wanted)[0]
        return [log + after - before for log, before, after in zip(logs, old, new, strict=True)]

    def log_relative_weight(self, links: np.ndarray) -> float:
        """Of any field, against the mean of the samples' weights, and apart from the flattening of its sector."""
        return self._settings.log_regulator_weight(links) + self.log_point_factor(links)

    def log_point_factor(self, links: np.ndarray) -> float:
        """Of any field, against the mean of the samples' factors."""
        if Factor.POINT not in self.factors:
            return 0.0
        return self.wanted.log_weight(links) - self.sampled.log_weight(links) - self._log_mean_point_factor

    @cached_property
    def largest_point_factor(self) -> float:
        """Among the samples, against the mean."""
        return float(np.exp(np.nanmax(np.concatenate(self.point_logs)) - self._log_mean_point_factor))

    @cached_property
    def _log_mean_point_factor(self) -> float:
        logs = np.concatenate(self._steps.at_saved(self.point_logs))
        return float(logsumexp(logs) - np.log(len(logs)))

    def _product(self, factors: frozenset[Factor], steps: Columns) -> Columns | None:
        if not factors or not any(map(len, steps)):
            return None

        def at_steps(columns: list[Columns], chain: int) -> list[np.ndarray]:
            return [column[chain][steps[chain]] for column in columns]

        logs, phases = self._logarithms(factors), self._phases(factors)
        sums = [sum(at_steps(logs, chain), np.zeros(len(at))) for chain, at in enumerate(steps)]
        largest = np.concatenate(sums).max()
        return [np.prod([np.exp(log - largest), *at_steps(phases, chain)], axis=0) for chain, log in enumerate(sums)]

    def _logarithms(self, factors: frozenset[Factor]) -> list[Columns]:
        recorded, columns = self._steps.recorded, []
        if factors & {Factor.AUDIT, Factor.IMPORTANCE}:
            columns.append(recorded["log_weight"])
        if Factor.FLATTENING in factors:
            columns.append(recorded["log_charge_weight"])
        if Factor.POINT in factors:
            columns.append(self.point_logs)
        return columns

    def _phases(self, factors: frozenset[Factor]) -> list[Columns]:
        """The column `sign` is the product of the estimate's sign and the sampled determinant's."""
        recorded, columns = self._steps.recorded, []
        if Factor.THETA in factors:
            columns.append([np.cos(self._theta * charge) for charge in recorded["charge"]])
        if Factor.SECTOR in factors:
            columns.append([1.0 * np.isin(np.abs(charge), self._sectors) for charge in recorded["charge"]])
        if factors & SIGNS and self._signs_are_recorded(self.factors - factors):
            return [*columns, recorded["sign"]]
        if factors & SIGNS and self._has_plugin_sign:
            raise InputError("the sign of a plug-in operator's determinant was not stored apart from Kentucky's")
        if Factor.ESTIMATE_SIGN in factors:
            columns.append(recorded["sign"])
            if self.sampled.has_sign:  # a sign is its own inverse
                columns.append(self._determinants(self.sampled)[1])
        if Factor.DETERMINANT_SIGN in factors:
            columns.append(self._determinants(self.wanted)[1])
        return columns

    def _signs_are_recorded(self, without: Collection[Factor]) -> bool:
        """Whether the column `sign` is just the product of the signs that are asked for, or none is."""
        signs = self.factors & SIGNS
        if not (asked := signs - set(without)):
            return True
        return asked == signs and "sign" in self._steps.recorded and not self.has_new_fermions

    def _determinants(self, action: Action) -> tuple[Columns, Columns]:
        """-S_fermion and the sign of the weight."""
        logs, signs = ([np.full(len(steps), np.nan) for steps in self._steps.all] for _ in range(2))
        for chain, saved in enumerate(self._steps.saved):
            logs[chain][saved], signs[chain][saved] = 0, 1
            for dirac, power in action.sea:
                log_dets, own_signs = self._steps.on_fields(determinant_of(dirac))[chain].T
                logs[chain][saved] += power * log_dets
                signs[chain][saved] *= sign_of_power(own_signs, power)
        return logs, signs
