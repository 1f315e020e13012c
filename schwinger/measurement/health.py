"""Guards that need more than one observable's own values: the chain's movement, its slowest mode and its topology."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from schwinger.measurement.blind_spot import charged_offers, missed_share
from schwinger.measurement.steps import Steps
from schwinger.measurement.visits import Visits
from schwinger.model.settings import Settings
from schwinger.statistics import guards
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.gamma import SHORTEST_CHAIN, Analysis, Chains, analyse_chains, fluctuations
from schwinger.statistics.problems import Problem, one_of_each_kind

SLOWEST_MODE_LENGTH = 25  # in units of the slowest loop's tau_int
FEWEST_MOVES = guards.TOTAL_LENGTH // 2  # n equally long stays alone make the run 2n times tau_int long
SYMPTOMS_OF_RARE_SECTORS = ("rarely changes", "rare values")
STEP_MARGIN = 3  # on a measured sector step
WINDOW = 4  # about how many tau_int of a result the Gamma method sums over
LARGEST_MISSED_VARIANCE = 0.5  # as a share of the result's own


class Samples(NamedTuple):
    """What a result is the mean of, for each chain. A function of means comes as its first-order expansion."""

    values: Chains
    weights: Chains | None
    steps: Chains
    """Where the values were measured, as indices into the histories."""
    sector_step: float = 0.0
    """How far one unit of charge can move the value, where topology dominates it. Infinite for a function of Q."""
    spread: float = 0.0
    """The plain observable's standard deviation, if the values have had their noise reduced."""
    on_offers: Callable[[], np.ndarray] | None = None
    """Measures the observable on `Health.offers`, which tells whether `sector_step` is far too cautious."""

    @classmethod
    def of_function(cls, result: Estimate, steps: Chains, sector_step: float, spread: float = 0.0) -> "Samples":
        """From the fluctuations of a function of means over these steps. Its Obs lacks the shortest chains."""
        steps = [at if len(at) >= SHORTEST_CHAIN else at[:0] for at in steps]
        deltas = iter(fluctuations(result.obs))
        values = [result.mean + next(deltas) if len(at) else np.empty(0) for at in steps]
        return cls(values, None, steps, sector_step, spread)


class Mode(NamedTuple):
    """A history that may be slower than the results that depend on it."""

    name: str
    values: Chains
    analysis: Analysis


@dataclass(frozen=True)
class Health:
    """The verdicts of one ensemble."""

    loops: Mapping[str, Estimate]
    """The raw means of the square loops, judged on their own values only."""
    advice: Sequence[str]
    steps: Steps
    settings: Settings

    def judge(self, result: Estimate, samples: Samples) -> Estimate:
        """Every result passes through here. Its parents have already, if it is a function of means."""
        faults = [fault for fault in result.faults if fault.kind != "advice"]
        if result.obs is not None:
            if samples.sector_step and (rare := self._rare_sectors(result, samples)):
                faults = [*rare, *(fault for fault in faults if fault.kind not in SYMPTOMS_OF_RARE_SECTORS)]
            faults += self._blind_spot(result, samples) if self.missed_share else []
            faults += [fault for mode in self.modes for fault in slow_mode(mode, result, samples)]
        faults = [*self.faults, *faults]
        if faults and self.advice:
            faults.append(Problem("advice", " ".join(self.advice)))
        return replace(result, faults=one_of_each_kind(faults))

    @cached_property
    def faults(self) -> tuple[Problem, ...]:
        """What is wrong with the chains themselves, and so with every observable."""
        if self.loops["plaquette"].obs is None:
            return self.loops["plaquette"].faults
        plaquette = _filled(self.steps.recorded["plaquette"])
        return one_of_each_kind(
            barely_moves(plaquette)
            + not_in_equilibrium(self.loops, sum(map(len, plaquette)), len(plaquette))
            + Visits(self.steps.recorded, self.steps.all).frozen()
        )

    @cached_property
    def modes(self) -> list[Mode]:
        """The charge, and the weights that remove a stochastic determinant's bias."""
        histories = {"Q²": [chain**2.0 for chain in self.steps.recorded["charge"]]}
        if "log_weight" in self.steps.recorded:
            histories["the weights"] = list(self.steps.recorded["log_weight"])
        varying = {name: chains for name, chains in histories.items() if np.ptp(np.concatenate(chains))}
        return [Mode(name, chains, analyse_chains(chains)) for name, chains in varying.items()]

    @cached_property
    def missed_share(self) -> float:
        """Of the target's weight. Chains that made flux jumps of their own record `sector_flow`, and miss none."""
        steps, settings = self.steps, self.settings
        if "sector_flow" in self.steps.recorded or not self._can_jump:
            return 0.0
        charge, *logs = (
            np.concatenate(_at(steps.recorded[key], steps.saved))
            for key in ("charge", "log_weight", "log_charge_weight")
            if key in steps.recorded
        )
        return missed_share(settings.action, steps.fields(), charge, softmax(sum(logs, np.zeros(len(charge)))))

    @cached_property
    def offers(self) -> tuple[list[np.ndarray], np.ndarray]:
        return charged_offers(self.settings.action, self.steps.fields())

    def _rare_sectors(self, result: Estimate, samples: Samples) -> list[Problem]:
        """`sector_step` assumes an exact zero mode. Where that would condemn the result, the step is measured."""
        visits, step, error = Visits(self.steps.recorded, samples.steps), samples.sector_step, result.error or 0
        found = visits.too_few(step, error)
        if not (found and samples.on_offers and self._can_jump and math.isfinite(step)):
            return found
        offered = self.offers[1] @ np.abs(samples.on_offers() - result.mean)
        is_charged = np.concatenate(_at(self.steps.recorded["charge"], samples.steps)) != 0
        visited = np.abs(np.concatenate(samples.values)[is_charged] - result.mean).sum() / max(1, is_charged.sum())
        return visits.too_few(min(step, STEP_MARGIN * max(offered, visited)), error)

    @property
    def _can_jump(self) -> bool:
        return not (self.settings.is_quenched or self.settings.fermion_action) and any(map(len, self.steps.saved))

    def _blind_spot(self, result: Estimate, samples: Samples) -> list[Problem]:
        """The missed fields are taken to lie one standard deviation, or one `sector_step`, from the rest."""
        step = 1.0 if math.isinf(samples.sector_step) else samples.sector_step
        if self.missed_share * max(step, samples.spread, np.concatenate(samples.values).std()) <= (result.error or 0):
            return []
        seen = f"the chains have missed lumps or kinks of flux with about {self.missed_share:.1g} of the weight"
        return [Problem("blind spot", seen, "repeat the run in a new folder, with `proposal.method: auto`")]


def _at(chains: Chains, steps: Chains) -> list[np.ndarray]:
    return [chain[at] for chain, at in zip(chains, steps, strict=True)]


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


def slow_mode(mode: Mode, result: Estimate, samples: Samples) -> list[Problem]:
    """A result that follows the mode with some slope shares its error, of which its own window sums only the start."""
    error, tau_int, *_ = mode.analysis
    if not (result.error and result.tau_int) or tau_int < result.tau_int:
        return []
    values, along = np.concatenate(samples.values), np.concatenate(_at(mode.values, samples.steps))
    weights = np.concatenate(samples.weights) if samples.weights else 1.0
    slope = np.mean(weights * (values - result.mean) * (along - along.mean())) / (along.var() or math.inf)
    is_short = sum(map(len, mode.values)) < guards.TOTAL_LENGTH * tau_int  # then the mode's own error is too small
    missed = ((2 if is_short else 1) * slope * error) ** 2 * math.exp(-WINDOW * result.tau_int / tau_int)
    if missed <= LARGEST_MISSED_VARIANCE * result.error**2:
        return []
    seen = f"this follows {mode.name}, whose tau_int = {tau_int:.1f} its error does not take in"
    return [Problem("slow mode", seen, "raise steps, or use `proposal.method: auto` with the exact determinant")]
