"""A Schwinger model chain as the runner sees it: the sampler that the settings ask for, and what each step records."""

from functools import partial

import numpy as np

from schwinger.determinants.estimator import Estimator, make_estimator
from schwinger.errors import InputError
from schwinger.model.advice import advice
from schwinger.model.fingerprint import fingerprint
from schwinger.model.plugins import PluginAction, PluginEstimator, PluginProposal
from schwinger.model.settings import DETERMINANTS, PROPOSALS, Plugins, Settings
from schwinger.observables.recorded import recorded
from schwinger.runner.chain import Notes, Step
from schwinger.sampling.methods import Method, suitable_method
from schwinger.sampling.sampler import Sampler
from schwinger.sampling.step import State
from schwinger.sampling.zero_modes import LiftedAction, with_lifted_zero_modes


class SchwingerChain:
    def __init__(self, settings: Settings, sampler: Sampler, plugins: Plugins) -> None:
        self._fingerprints = {name: fingerprint(plugins[name]) for name in settings.plugin_names}
        self._settings, self.sampler, self._estimator = settings, sampler, sampler.target.estimator
        self.warm_up, self.state, self.restore = sampler.warm_up, sampler.checkpoint, sampler.restore
        self._is_hmc = settings.proposal.method == "hmc"
        self._has_jumps = sampler.method.guided and not sampler.method.custom
        self._links = np.empty(0)
        self._history: dict[str, float] = {}

    @property
    def warm(self) -> bool:
        return self.sampler.warm

    def step(self) -> Step:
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
        self._history = history
        return Step(history, state.links)

    def _of_field(self, state: State) -> dict[str, float]:
        """The default measurements, and the factors of the field's weight."""
        history, estimator = recorded(state.links), self._estimator
        if estimator.needs_audit:  # exp(X - S_fermion) removes the estimator's bias, and never enters the accept step
            history["log_weight"] = state.estimate.value - estimator.action.fermion_action(state.links)
        if not estimator.is_exact:
            history["sigma"] = state.estimate.sigma
        if estimator.has_sign:
            history["sign"] = state.estimate.sign
        if self._settings.flatten_charge:
            lift = estimator.action.lift(state.links) if isinstance(estimator.action, LiftedAction) else 0.0
            history["log_charge_weight"] = -self.sampler.target.bias(state.charge) - lift
        return history

    def notes(self) -> Notes:
        sampler, target, tuning = self.sampler, self.sampler.target, self.sampler.tuning
        notes = Notes(
            method=sampler.method.chosen(target, tuning),
            blind_share=tuning.blind_share,
            plugins=self._fingerprints,
            tuning=tuning.model_dump(exclude={"direct_guide", "sweep_guide"}),
        )
        if forecast := sampler.forecast:
            notes["acceptance"], notes["acceptance_error"], notes["seconds_per_step"] = forecast
            renewed = forecast.acceptance * sampler.method.renewal(target, tuning)
            best = suitable_method(target.action, tuning)
            notes["advice"] = advice(self._settings, notes["method"], best, renewed, forecast.seconds_per_step)
        return notes


def make_chain(
    settings: Settings, number: int, rng: np.random.Generator, plugins: Plugins | None = None
) -> SchwingerChain:
    """Even chains of sweeps start cold and odd ones hot."""
    plugins, proposal = plugins or {}, settings.proposal
    if missing := [name for name in settings.plugin_names if name not in plugins]:
        raise InputError(f"this ensemble was made with the plug-in `{missing[0]}`, and needs it to go on")
    guided = proposal.guide or "proposal.guide" in settings.ignored_keys()
    if proposal.method in PROPOSALS:
        method = Method(proposal.method, proposal.sweeps, guided, settings.flatten_charge)
    else:
        custom = partial(PluginProposal, settings, plugins[proposal.method])
        method = Method(proposal.method, 1, bool(settings.flatten_charge), settings.flatten_charge, custom)
    warmup = None if settings.warmup == "auto" else int(settings.warmup)
    sampler = Sampler(_estimator(settings, plugins), method, rng, number % 2 == 1, warmup)
    return SchwingerChain(settings, sampler, plugins)


def _estimator(settings: Settings, plugins: Plugins) -> Estimator:
    action, wanted = with_lifted_zero_modes(settings.action, settings.flatten_charge), settings.determinant
    if name := settings.fermion_action:
        action = PluginAction(action.shape, action.beta, action.fermions, settings=settings, function=plugins[name])
    method = "exact" if settings.is_exact else wanted.method
    if method not in DETERMINANTS:
        return PluginEstimator(action, settings, plugins[method])
    return make_estimator(action, method, wanted.samples, wanted.noise_reduction)
