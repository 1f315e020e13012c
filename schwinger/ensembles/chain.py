"""A Schwinger model chain as the runner sees it: the sampler that the settings ask for, and what each step records."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from schwinger.determinants.selectors import SELECTORS
from schwinger.determinants.stochastic import StochasticAction
from schwinger.ensembles.advice import advice
from schwinger.ensembles.settings import DETERMINANTS, Settings
from schwinger.errors import InputError
from schwinger.lattice.gauge import gauge_transform
from schwinger.observables.loops import largest_square, square_loops_and_charge
from schwinger.runner.chain import Step
from schwinger.sampling.methods import CustomMethod, DirectMethod, LocalMethod, Method
from schwinger.sampling.samplers import Determinant, GlobalSampler, HybridSampler
from schwinger.sampling.target import Target
from schwinger.sampling.warmup import Sampler

Plugins = Mapping[str, Callable[..., Any]]


def default_measurements(links: np.ndarray) -> dict[str, float]:
    """The plaquette, the square loops and the charge."""
    largest = largest_square(links.shape[1:])
    loops, charge = square_loops_and_charge(links, largest)
    return dict(zip(_loop_names(largest), loops.tolist(), strict=True), charge=charge)


@cache
def _loop_names(largest: int) -> tuple[str, ...]:
    return ("plaquette", *(f"wilson_loop({side},{side})" for side in range(2, largest + 1)))


class SchwingerChain:
    def __init__(self, settings: Settings, sampler: Sampler) -> None:
        self._settings, self._sampler = settings, sampler
        self.warm_up, self.state, self.restore = sampler.warm_up, sampler.state, sampler.restore
        self._measured = np.zeros((2, *settings.lattice))
        self._measurements = default_measurements(self._measured)

    @property
    def warm(self) -> bool:
        return self._sampler.warm

    def step(self) -> Step:
        diagnostics = self._sampler.step()
        if self._sampler.links is not self._measured:
            self._measured = self._sampler.links
            self._measurements = default_measurements(self._measured)
        return Step(self._measurements | diagnostics, self._measured)

    def notes(self) -> dict[str, Any]:
        memory = self._sampler.memory
        notes: dict[str, Any] = {"acceptance": None, "seconds_per_step": None, "tuning": memory["tuning"], "advice": []}
        if (steps := memory.get("settling_steps", 0)) > 1:
            acceptance, seconds = memory["settling_accepted"] / steps, memory["settling_seconds"] / (steps - 1)
            suggestions = advice(self._settings, acceptance, memory["tuning"].get("renewal", 1.0), seconds)
            notes.update(acceptance=acceptance, seconds_per_step=seconds, advice=suggestions)
        return notes


def make_chain(
    settings: Settings, number: int, rng: np.random.Generator, plugins: Plugins | None = None
) -> SchwingerChain:
    """Even chains start cold and odd ones hot."""
    target = Target(settings.lattice, settings.beta, settings.mass, settings.staggered_fields)
    hot = number % 2 == 1
    warmup = None if settings.warmup == "auto" else int(settings.warmup)
    if settings.proposal.method == "hmc":
        return SchwingerChain(settings, HybridSampler(target, hot, warmup, rng))
    method, determinant = _method(settings, target, hot, plugins or {}), _determinant(settings, plugins or {})
    return SchwingerChain(settings, GlobalSampler(target, method, determinant, warmup, rng))


def _method(settings: Settings, target: Target, hot: bool, plugins: Plugins) -> Method:
    proposal = settings.proposal
    if proposal.method == "local":
        return LocalMethod(target, proposal.sweeps, proposal.guide, hot)
    if proposal.method == "direct":
        return DirectMethod(target, proposal.guide)
    return CustomMethod(target, lambda links, rng: plugins[proposal.method](links, settings, rng), hot)


def _determinant(settings: Settings, plugins: Plugins) -> Determinant | None:
    wanted = settings.determinant
    if settings.is_exact:
        return None
    if wanted.method not in DETERMINANTS:
        return _CustomDeterminant(settings, plugins[wanted.method])
    return StochasticAction(
        settings.mass, settings.staggered_fields, wanted.samples, SELECTORS[wanted.method], wanted.noise_reduction
    )


class _CustomDeterminant:
    """A user's (links, settings, rng) → S_fermion. A random gauge makes its noise depend on the physical field only."""

    def __init__(self, settings: Settings, function: Callable[..., float]) -> None:
        self._settings, self._function = settings, function
        self.tuning: dict[str, Any] = {}

    def tune(self, fields: Sequence[np.ndarray], rng: np.random.Generator) -> None:
        """There is nothing to tune."""

    def estimate(self, links: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
        rotated = gauge_transform(links, rng.uniform(-np.pi, np.pi, links.shape[1:]))
        action = self._function(rotated, self._settings, rng)
        if not (isinstance(action, Real) and isfinite(action)):
            name = self._settings.determinant.method
            raise InputError(f"the estimator `{name}` must return one finite real number, not {action!r:.80}")
        return float(action), 0.0
