"""A user's own estimator, proposal or fermion action, in the forms that the sampler takes."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf, isfinite
from numbers import Real
from typing import Any

import numpy as np

from schwinger.determinants.estimator import ActionEstimate, Estimator
from schwinger.determinants.pseudofermions import smooth_difference
from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import as_links, gauge_action, gauge_transform, in_random_gauge, topological_charge
from schwinger.model.settings import PROPOSALS, Settings
from schwinger.sampling.step import Info, State, Target, global_step, no_move


def _finite(value: object, what: str) -> float:
    if not (isinstance(value, Real) and isfinite(value)):
        raise InputError(f"{what} must return one finite real number, not {value!r:.80}")
    return float(value)


class Diagnostics:
    """The numbers that a plug-in returns beside its result, each summed over the calls of one step.

    A chain's columns are fixed from its first step on. So the names are learnt on the probe fields, and then closed.
    """

    def __init__(self, section: str) -> None:
        self._section, self._is_closed = section, False
        self._sums: dict[str, float] = {}
        self._calls = 0

    def split_off(self, returned: Any) -> Any:
        """What a plug-in returned, less the mapping at its end, which is added to the sums."""
        self._calls += 1
        if not (isinstance(returned, tuple) and len(returned) > 1 and isinstance(returned[-1], Mapping)):
            return returned
        for name, value in returned[-1].items():
            what = f"{self._section}.method: the diagnostic {name!r:.40}"
            if not (isinstance(name, str) and name.isascii() and name.isidentifier()) or name == "calls":
                raise InputError(f"{what} needs a name of letters, digits and underscores, other than `calls`")
            if not (isinstance(value, Real | np.bool_) and isfinite(value)):
                raise InputError(f"{what} must be one finite real number, not {value!r:.80}")
            if self._is_closed and name not in self._sums:
                raise InputError(f"{what} was missing from earlier calls; return the same names every time")
            self._sums[name] = self._sums.get(name, 0.0) + float(value)
        return returned[0] if len(returned) == 2 else returned[:-1]

    def begin_step(self) -> None:
        self._sums, self._calls, self._is_closed = dict.fromkeys(self._sums, 0.0), 0, True

    def columns(self) -> dict[str, float]:
        sums = self._sums | {"calls": self._calls} if self._sums else {}
        return {f"{self._section}.{name}": value for name, value in sums.items()}


class PluginEstimator(Estimator):
    """A user's estimator of either kind. It gets its fields in a random gauge, so its noise depends on the physics."""

    def __init__(self, action: Action, settings: Settings, function: Callable[..., Any]) -> None:
        super().__init__(action)
        self._settings, self._function, self.diagnostics = settings, function, Diagnostics("determinant")

    def call(self, fields: list[np.ndarray], rng: np.random.Generator) -> float:
        value = self.diagnostics.split_off(self._function(*fields, self._settings, rng))
        return _finite(value, f"the estimator `{self._settings.determinant.method}`")


class FieldEstimator(PluginEstimator):
    """(links, settings, rng) → an estimate of S_fermion."""

    needs_audit = True

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        return ActionEstimate(self.call([in_random_gauge(links, rng)], rng), 0.0, self._determinant_sign(links))


class RatioEstimator(PluginEstimator):
    """(old links, new links, settings, rng) → an estimate of S_fermion(new) - S_fermion(old). A field keeps nothing."""

    def change(
        self, old_links: np.ndarray, old_estimate: ActionEstimate, new_links: np.ndarray, rng: np.random.Generator
    ) -> tuple[ActionEstimate, float]:
        # Built-in proposals return their field in a gauge of their own, so a move and its reverse would be judged on
        # different pairs. A user's proposal is reversible link by link, and a local one must stay local.
        is_built_in = self._settings.proposal.method in PROPOSALS
        aligned = old_links + smooth_difference(new_links, old_links) if is_built_in else new_links
        phases = rng.uniform(-np.pi, np.pi, old_links.shape[1:])
        change = self.call([gauge_transform(links, phases) for links in (old_links, aligned)], rng)
        return self._estimate(new_links, rng), change

    def _estimate(self, links: np.ndarray, rng: np.random.Generator) -> ActionEstimate:
        return ActionEstimate(0.0, 0.0, self._determinant_sign(links))


def plugin_estimator(action: Action, settings: Settings, function: Callable[..., Any]) -> PluginEstimator:
    """A function that needs four arguments takes two fields, and so judges their ratio."""
    needed = [
        argument
        for argument in inspect.signature(function).parameters.values()
        if argument.kind in (argument.POSITIONAL_ONLY, argument.POSITIONAL_OR_KEYWORD)
        and argument.default is argument.empty
    ]
    return (RatioEstimator if len(needed) == 4 else FieldEstimator)(action, settings, function)


class PluginProposal:
    """(links, settings, rng) → (new links, log q(old | new) - log q(new | old)), or None for an early rejection."""

    def __init__(self, settings: Settings, function: Callable[..., Any]) -> None:
        self._settings, self._function, self.diagnostics = settings, function, Diagnostics("proposal")

    def offer(self, links: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float] | None:
        """Nothing is offered either by a move with no way back, whose log ratio is -∞, or by the same field again."""
        match self.diagnostics.split_off(self._function(links.copy(), self._settings, rng)):
            case None:
                return None
            case (new, ratio) if np.shape(new) == links.shape and isinstance(ratio, Real) and float(ratio) < inf:
                is_rejected = ratio == -inf or np.array_equal(new, links)
                return None if is_rejected else (as_links(new).copy(), float(ratio))
        raise InputError(f"a proposal must return links of the shape {links.shape} and a log ratio, or None")

    def update(self, target: Target) -> "_ProposalStep":
        return _ProposalStep(self, target)


@dataclass(frozen=True)
class _ProposalStep:
    proposal: PluginProposal
    target: Target

    def step(self, state: State, rng: np.random.Generator) -> tuple[State, Info]:
        if (offer := self.proposal.offer(state.links, rng)) is None:
            return no_move(state)
        (links, log_ratio), beta = offer, self.target.action.beta
        change = gauge_action(links, beta) - gauge_action(state.links, beta) - log_ratio
        return global_step(state, links, topological_charge(links), change, self.target, rng)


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
