"""The partition function Z = ∫ Π (dθ / 2π) exp(-S + iθQ).

It is a property of the action, and no mean over an ensemble's fields. Without fermions it has a closed form. With them,
the direct draws have a known density q, and the mean of w = exp(-S) / q is Z. But that mean lacks the fields that q all
but never draws, and its error does not show this. So the draws are set against a chain with flux jumps, which reaches
those fields (Bennett's acceptance ratio). For any constant c,

    Z = c <w / (w + c)>_draws / <c / (w + c)>_chain

Both means are of numbers between 0 and 1, and c = Z times the ratio of their counts of independent fields gives the
least error. Signs and cos θQ are weights in both.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ive, logsumexp

from schwinger.determinants.estimator import Exact
from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.linalg.counts import COUNTS
from schwinger.measurement.evidence import Evidence, Mode, Phase, Topology
from schwinger.measurement.guards import FEWEST_EVENTS, judge
from schwinger.measurement.steps import Steps
from schwinger.measurement.views import Point
from schwinger.measurement.visits import Visits
from schwinger.observables.forms import Derived, exactly
from schwinger.runner.workers import one_thread
from schwinger.sampling.direct.density import Coordinates, DirectDensity
from schwinger.sampling.direct.pointwise import pointwise_map
from schwinger.sampling.guide.fitting import direct_guide
from schwinger.sampling.methods import Method
from schwinger.sampling.sampler import Sampler
from schwinger.sampling.warmup import effort, in_pieces
from schwinger.statistics.diagnostics import count_changes
from schwinger.statistics.estimate import Estimate, derive, mean_of, unknown
from schwinger.statistics.gamma import systematic_error
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.series import Series, Weighting, analyse_chains
from schwinger.store.layout import identity

WANTED_ERROR = 0.005
_USUAL_STEPS, _FEWEST_STEPS = 500, 100
_DRAWS_PER_FIELD = 3  # for each one that the chain tries; draws are independent, and so the better buy
_BUDGET = 100_000  # for the draws, in the units of `Action.cost`
_DRAWS_PER_SAVED_FIELD = 4  # beyond that budget, so that a longer run gives a better log Z
_OVERTIME = 3  # budgets, for a result that is not yet reliable
_FEWEST_SHARED = 2 * FEWEST_EVENTS  # draws that could as well be the chain's fields
_NOTE = "log Z belongs to the action: it comes from seeded draws and a chain of its own, not from the stored fields"
_CURE = "its effort grows with the saved fields, so raise steps, or use a smaller lattice"


class _Fields(NamedTuple):
    """What is kept of the draws, or of the chain's steps."""

    log_weights: np.ndarray
    signs: np.ndarray
    charges: np.ndarray

    def phases(self, theta: float, signed: bool) -> np.ndarray:
        return np.cos(theta * self.charges) * (self.signs if signed else 1)


class _Sample(NamedTuple):
    draws: _Fields
    chain: _Fields
    sector_offers: float


def log_partition_function(point: Point, steps: Steps, signed: bool = True) -> Derived:
    """The ensemble gives only the seed and the effort. Without `signed`, the weight is |det D|'s."""
    settings, theta = point.settings, point.theta
    if settings.fermion_action:
        raise InputError(
            f"log_partition_function must evaluate the action on new fields, and the plug-in "
            f"`{settings.fermion_action}` is not stored with the results"
        )
    action = settings.action
    if action.is_quenched:
        return exactly(quenched_log_z(action.beta, action.volume, theta), "without fermions log Z has a closed form")
    seed = int(identity(steps.stored.record.identity, settings.physics), 16)
    fields = sum(map(len, steps.saved))
    return Derived((), lambda _: log_z(action, seed, fields, theta, signed), (_NOTE,))


def quenched_log_z(beta: float, volume: int, theta: float = 0.0) -> float:
    """Z = Σ_n f(n + θ/2π)^V, where f(ν) = ∫ dp/2π exp(beta (cos p - 1)) cos νp = Σ_k I_k(beta) exp(-beta) sinc(ν - k).

    Far out f falls only as 1/ν, and V is at least 4, so the terms beyond the 3000th add less than 1e-12.
    """
    reach = 20 + round(10 * math.sqrt(beta))
    bessels = ive(np.arange(-reach, reach + 1), beta)
    sincs = np.sinc(np.arange(-2 * reach - 3000, 2 * reach + 3001) + theta / (2 * math.pi))
    factors = np.abs(np.convolve(sincs, bessels, "valid"))  # V is even
    return float(logsumexp(volume * np.log(factors[factors > 0])))


def log_z(action: Action, seed: int, saved_fields: int = 0, theta: float = 0.0, signed: bool = True) -> Estimate:
    """For an action with fermions. Its Obs holds one error that is independent of every ensemble's."""
    # The phase adds noise at θ ≠ 0, so all such angles share one sample that takes the whole budget.
    result = _bridge(_sample(action, seed, saved_fields, 0.0 if theta else WANTED_ERROR), theta, signed)
    faults = tuple(
        replace(fault, seen=f"in the sampling for log Z, {fault.seen}", cure=_CURE, steps=0) for fault in result.faults
    )
    if result.obs is None or result.error is None:
        return Estimate(result.mean, faults=faults)
    obs = systematic_error(result.error, "log_z", result.obs) + result.mean
    obs.gamma_method()
    return Estimate(result.mean, result.error, faults=faults, obs=obs)


@lru_cache(maxsize=4)
def _sample(action: Action, seed: int, saved_fields: int, wanted_error: float) -> _Sample:
    """The steps and draws double until the error at θ = 0 is small, or the budget is spent."""
    rng = np.random.default_rng(seed)
    with one_thread():
        sampler = Sampler(Exact(action), Method("auto"), rng)
        while not sampler.warm:
            sampler.warm_up()
        guide = direct_guide(action, sampler.tuning)
        density = DirectDensity(action, guide)
        constant = _log_normalisation(action, density, pointwise_map(guide.harmonics, action.beta).variance)
        drawn: list[np.ndarray] = []
        walked: list[tuple[float, ...]] = []

        def extend(steps: int) -> _Sample:
            before = COUNTS.determinants
            for _ in range(steps):
                (links, charge, estimate, *_), info = sampler.step()
                log_weight = constant - density.locate(links, charge)[2] - estimate.value
                walked.append((log_weight, estimate.sign, charge, info.sector_offers))
            fields_tried = max(steps, (COUNTS.determinants - before) // len(action.sea))
            pieces, size = in_pieces(action, _DRAWS_PER_FIELD * fields_tried)
            for _ in range(pieces):
                at = density.draw_coordinates(size, rng)
                links, _, offsets = density.fields(at)
                actions, signs = action.signed_fermion_actions(links)
                drawn.append(np.array([constant - offsets - actions, signs, at.charges]))
            *chain, offers = np.transpose(walked)
            return _Sample(_Fields(*np.hstack(drawn)), _Fields(*chain), offers.sum())

        sample = extend(effort(action, _USUAL_STEPS, _FEWEST_STEPS))
        budget = _BUDGET / max(1, action.cost) + _DRAWS_PER_SAVED_FIELD * saved_fields
        while True:
            result, made = _bridge(sample, 0.0, signed=True), len(sample.draws.signs)
            if not result.reliable:
                wanted = _OVERTIME * budget
            else:
                wanted = budget if (result.error or math.inf) > wanted_error else saved_fields
            if made >= wanted:
                return sample
            sample = extend(max(_FEWEST_STEPS, round(len(walked) * min(1, wanted / made - 1))))


def _log_normalisation(action: Action, density: DirectDensity, angle_variance: float) -> float:
    """The constant that the density's offsets leave out of -log q, where q integrates to 1 over Π dθ / 2π.

    That measure is Π dp / 2π over the plaquettes, times 2π δ(Σ p - 2πQ), times a flat one in the holonomy. Each of the
    V - 1 modes that are not constant gives its amplitude, and √(2π) / 2π. The delta function gives 1 / √V.
    """
    unit_noise = Coordinates(np.ones((1, *action.shape)), np.zeros(1, int), np.zeros((1, 2)))
    amplitudes = density.modes(unit_noise).ravel()[1:] / math.sqrt(angle_variance)
    return float(np.log(amplitudes / math.sqrt(2 * math.pi)).sum() - math.log(action.volume) / 2)


def _bridge(sample: _Sample, theta: float, signed: bool) -> Estimate:
    draws, chain, offers = sample

    def terms(log_c: float) -> tuple[np.ndarray, np.ndarray]:
        return expit(draws.log_weights - log_c), expit(log_c - chain.log_weights)

    def imbalance(log_c: float) -> float:
        drawn, walked = terms(log_c)
        return drawn.sum() - walked.sum() / (2 * tau_int)

    if not np.isfinite(draws.log_weights).any():
        return unknown(Problem(Kind.NO_DATA, "no draw was a field"))
    finite = np.concatenate([side.log_weights[np.isfinite(side.log_weights)] for side in (draws, chain)])
    tau_int = analyse_chains([chain.log_weights]).tau_int
    log_c = brentq(imbalance, finite.min() - 50, finite.max() + 50)
    drawn, walked = terms(log_c)
    phases, charges = chain.phases(theta, signed), [chain.charges]
    evidence = Evidence(
        topology=Topology(charges, Visits(charges), count_changes(charges), offers, None),
        modes=[Mode.of("Q²", Series([chain.charges**2]))] if np.ptp(chain.charges**2) else [],
        phase=Phase.of([phases]),
    )
    above = judge(mean_of(Series([drawn * draws.phases(theta, signed)], name="draws")))
    below = judge(mean_of(Series([walked], Weighting(intended=[phases]))), evidence)
    result = derive(lambda one, other: log_c + np.log(one / other), above, below)
    if (shared := float(drawn.sum())) < _FEWEST_SHARED:
        seen = f"only {shared:.2g} of {len(drawn)} direct draws are like the action's own fields"
        return result.with_faults([Problem(Kind.UNEVEN_WEIGHTS, seen, statistic=shared, limit=_FEWEST_SHARED)])
    return result
