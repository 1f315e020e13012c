"""A Schwinger model chain as the runner sees it: the sampler that the settings ask for, and what each step records."""

import math
from collections.abc import Mapping
from functools import cache, partial

import numpy as np

from schwinger.determinants.estimator import Estimator, make_estimator
from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.model import probes
from schwinger.model.advice import advice
from schwinger.model.head_start import compile_ahead
from schwinger.model.plugin_operator import is_operator, operator_action
from schwinger.model.plugins import PluginAction, PluginEstimator, PluginProposal, plugin_estimator
from schwinger.model.regulator import regulated
from schwinger.model.settings import DETERMINANTS, HMC_METHODS, PROPOSALS, Plugins, Settings
from schwinger.observables.recorded import recorded
from schwinger.runner.chain import Notes, Step
from schwinger.sampling.hmc.plain import Leapfrog
from schwinger.sampling.methods import Method, suitable_method
from schwinger.sampling.sampler import Sampler
from schwinger.sampling.step import State

_REGULATOR = "regulator"
_PROBE = "probe."  # and then a plug-in's name, among the arrays of a chain's state


class SchwingerChain:
    def __init__(self, settings: Settings, sampler: Sampler, proposal: PluginProposal | None, number: int = 0) -> None:
        self._settings, self.sampler, self._estimator = settings, sampler, sampler.target.estimator
        self._true_action, self._compile_ahead = settings.action, cache(partial(compile_ahead, settings.action, number))
        self._is_hmc = settings.proposal.method in HMC_METHODS
        self._has_jumps = sampler.method.guided and not sampler.method.custom
        self._links = np.empty(0)
        self._history: dict[str, float] = {}
        plugins = [each for each in (proposal, self._estimator) if isinstance(each, PluginProposal | PluginEstimator)]
        self._diagnostics = [plugin.diagnostics for plugin in plugins]
        self._responses: dict[str, np.ndarray] = {}  # by the key that names the plug-in
        self._action_notes = Notes()
        if settings.plugin_names:
            self._probe(proposal)

    def _probe(self, proposal: PluginProposal | None) -> None:
        fields, action = probes.probe_fields(self._settings.lattice, self._settings.beta), self._estimator.action
        if self._settings.fermion_action:
            responses = self._responses["fermion_action"] = probes.action_responses(action, fields)
            self._action_notes = Notes(plugin_action=probes.action_properties(action, fields, responses))
        if proposal:
            self._responses["proposal.method"] = probes.proposal_responses(proposal, fields)
        if isinstance(self._estimator, PluginEstimator):
            self._responses["determinant.method"] = probes.estimator_responses(self._estimator, fields)

    def state(self) -> dict[str, np.ndarray]:
        responses = {_PROBE + key: values for key, values in self._responses.items()}
        return self.sampler.checkpoint() | responses | {_REGULATOR: np.array(self._settings.chosen.regulator)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Refuses a state that other plug-ins made. One that sampled another weight gives only its field."""
        settings = self._settings
        was_lifted = _REGULATOR not in state and settings.flatten_charge and settings.overlap_flavours  # in 0.2.0
        is_same = not was_lifted and state.get(_REGULATOR, 0.0) == settings.chosen.regulator
        self.sampler.restore(state if is_same else {"links": state["links"]})
        for key, name in self._settings.plugin_names.items():
            if self.made(key, state) is False:
                raise InputError(
                    f"the plug-in `{name}` returns other values than it did for the stored chain. Its code or its "
                    "parameters have changed, or it draws random numbers that are not from `rng`"
                )

    def made(self, key: str, state: Mapping[str, np.ndarray]) -> bool | None:
        """Whether the plug-in of this key made the state that was just restored, or None if nothing tells."""
        if _PROBE + key in state:
            return probes.agree(self._responses[key], state[_PROBE + key])
        if key == "fermion_action" and self.warm:  # a state from before there were probes still has its field's action
            links, _, estimate, *_ = self.sampler.state
            return probes.agree(self._estimator.action.fermion_action(links), estimate.value)
        return None

    @property
    def warm(self) -> bool:
        return self.sampler.warm

    def warm_up(self) -> tuple[float, float]:
        self._compile_ahead()  # only the first call does anything
        return self.sampler.warm_up()

    def step(self) -> Step:
        for diagnostics in self._diagnostics:
            diagnostics.begin_step()
        state, info = self.sampler.step()
        if state.links is not self._links:
            self._links, history = state.links, self._of_field(state)
        else:
            history = self._history.copy()
        history["accepted"] = info.accepted
        history["sector_proposals"] = info.sector_offers
        if self._has_jumps:
            history["sector_flow"] = info.sector_flow
        if self._is_hmc:
            history["delta_h"] = info.delta
        if self._settings.flatten_charge:
            history["offered_charge"], history["offer_probability"] = info.offered_charge, info.probability
            history["offer_share"] = info.offer_share
        for diagnostics in self._diagnostics:
            history |= diagnostics.columns()
        self._history = history
        return Step(history, state.links)

    def _of_field(self, state: State) -> dict[str, float]:
        """The default measurements, and the factors of the field's weight."""
        history, estimator = recorded(state.links), self._estimator
        regulator, sampled, sign = self._settings.chosen.regulator, state.estimate.value, state.estimate.sign
        if estimator.needs_audit or (regulator and (not estimator.is_exact or math.isnan(sampled))):
            sampled = estimator.action.fermion_action(state.links)
        if estimator.needs_audit:  # exp(X - S_fermion) removes the estimator's bias, and never enters the accept step
            history["log_weight"] = state.estimate.value - sampled
        if not estimator.is_exact:
            history["sigma"] = state.estimate.sigma
        log_weight = -self.sampler.target.bias(state.charge)
        if regulator:  # the regulated determinant is positive, so the true one's sign comes with its weight
            true_action, true_sign = self._true_action.signed_fermion_action(state.links)
            log_weight, sign = log_weight + sampled - true_action + self._settings.chosen.log_offset, sign * true_sign
        if estimator.has_sign or (regulator and self._true_action.has_sign):
            history["sign"] = sign
        if regulator or self._settings.flatten_charge:
            history["log_charge_weight"] = log_weight
        return history

    def notes(self) -> Notes:
        sampler, target, tuning = self.sampler, self.sampler.target, self.sampler.tuning
        notes = Notes(
            method=sampler.method.chosen(target, tuning),
            blind_share=tuning.blind_share,
            tuning=tuning.model_dump(exclude={"direct_guide", "sweep_guide"}),
        )
        if forecast := sampler.forecast:
            notes["acceptance"], notes["acceptance_error"], notes["seconds_per_step"] = forecast
            renewed = forecast.acceptance * sampler.method.renewal(target, tuning)
            best = suitable_method(target.action, tuning)
            notes["advice"] = advice(self._settings, notes["method"], best, renewed, forecast.seconds_per_step)
        return notes | self._action_notes


def make_chain(
    settings: Settings, number: int, rng: np.random.Generator, plugins: Plugins | None = None
) -> SchwingerChain:
    """Even chains of sweeps start cold and odd ones hot."""
    plugins = plugins or {}
    if missing := [name for name in settings.plugin_names.values() if name not in plugins]:
        raise InputError(f"this ensemble was made with the plug-in `{missing[0]}`, and needs it to go on")
    method, proposal = chain_method(settings, plugins)
    warmup = None if settings.warmup == "auto" else int(settings.warmup)
    sampler = Sampler(chain_estimator(settings, plugins), method, rng, number % 2 == 1, warmup)
    return SchwingerChain(settings, sampler, proposal, number)


def chain_method(settings: Settings, plugins: Plugins) -> tuple[Method, PluginProposal | None]:
    """The method, and the user's proposal if that is what it calls."""
    proposal, sectors = settings.proposal, settings.flatten_charge
    if proposal.method == "plain_hmc":
        return Method(proposal.method, guided=False, leapfrog=Leapfrog(proposal.step_size, proposal.length)), None
    if proposal.method in PROPOSALS:
        guided = proposal.guide or "proposal.guide" in settings.ignored_keys()
        return Method(proposal.method, proposal.sweeps, guided, sectors), None
    custom = PluginProposal(settings, plugins[proposal.method])
    return Method(proposal.method, 1, bool(sectors), sectors, custom.update), custom


def sampled_action(settings: Settings, plugins: Plugins) -> Action:
    """`settings.action`, with the user's own fermions if it names any."""
    if not (name := settings.fermion_action):
        return settings.action
    if settings.has_plugin_operator:
        return operator_action(settings, plugins[name])
    if is_operator(plugins[name]):
        raise InputError(f"`{name}` is an operator, so give `plugin_flavours` in the place of `{settings.count_key}`")
    fermions = settings.action.fermions
    return PluginAction(settings.lattice, settings.beta, fermions, settings=settings, function=plugins[name])


def chain_estimator(settings: Settings, plugins: Plugins) -> Estimator:
    action, wanted = regulated(sampled_action(settings, plugins), settings.chosen.regulator), settings.determinant
    method = "exact" if settings.is_exact else wanted.method
    if method not in DETERMINANTS:
        return plugin_estimator(action, settings, plugins[method])
    return make_estimator(action, method, wanted.samples, wanted.noise_reduction)
