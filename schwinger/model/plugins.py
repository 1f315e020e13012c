"""A user's own estimator, proposal or fermion action, in the forms that the sampler takes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, isfinite
from numbers import Real

import numpy as np

from schwinger.determinants.estimator import ActionEstimate, Estimator
from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import as_links, gauge_action, in_random_gauge, topological_charge
from schwinger.model.settings import Settings
from schwinger.sampling.step import Info, State, Target, global_step


def _finite(value: object, what: str) -> float:
    if not (isinstance(value, Real) and isfinite(value)):
        raise InputError(f"{what} must return one finite real number, not {value!r:.80}")
    return float(value)


class PluginEstimator(Estimator):
    """(links, settings, rng) → an estimate of S_fermion. In a random gauge, its noise depends on the physics alone."""

    needs_audit = True

    def __init__(self, action: Action, settings: Settings, function: Callable[..., float]) -> None:
        super().__init__(action)
        self._settings, self._function = settings, function

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        value = self._function(in_random_gauge(links, rng), self._settings, rng)
        sign = self._determinant_sign(links)
        return ActionEstimate(_finite(value, f"the estimator `{self._settings.determinant.method}`"), 0.0, sign)


class PluginProposal:
    """(links, settings, rng) → (new links, log q(old | new) - log q(new | old)). -∞ marks a move with no way back."""

    def __init__(self, settings: Settings, function: Callable[..., tuple[np.ndarray, float]], target: Target) -> None:
        self._settings, self._function, self._target = settings, function, target

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        match self._function(state.links.copy(), self._settings, rng):
            case (new, ratio) if np.shape(new) == state.links.shape and isinstance(ratio, Real) and float(ratio) < inf:
                links, beta, log_ratio = as_links(new).copy(), self._settings.beta, float(ratio)
            case _:
                raise InputError(f"a proposal must return links of the shape {state.links.shape} and a log ratio")
        change = gauge_action(links, beta) - gauge_action(state.links, beta) - log_ratio
        return global_step(state, links, topological_charge(links), change, self._target, rng)


@dataclass(frozen=True)
class PluginAction(Action):
    """(links, settings) → S_fermion. The run file's fermions are only the guide's first guess of what it is like."""

    settings: Settings = field(kw_only=True)
    function: Callable[[np.ndarray, Settings], float] = field(kw_only=True)

    is_quenched = has_force = has_sign = False

    def signed_fermion_action(self, links: np.ndarray) -> tuple[float, int]:
        settings = self.settings
        if settings.lattice != self.shape:  # a large lattice fits its guide on a smaller one
            settings = settings.model_copy(update={"lattice": self.shape})
        return _finite(self.function(links.copy(), settings), f"the action `{settings.fermion_action}`"), 1
