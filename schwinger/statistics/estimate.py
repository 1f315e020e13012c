"""Means with errors, and the reasons not to trust them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from schwinger.errors import InputError
from schwinger.statistics import guards
from schwinger.statistics.gamma import SHORTEST_CHAIN, Chains, Obs, analyse, fluctuations, linear_combination, make_obs

SMALLEST_SIGNAL = 5  # errors between a mean and zero, for its logarithm to be nearly linear over two errors


@dataclass(frozen=True)
class Estimate:
    """What cannot be known is None, never NaN, and `problems` then says why. `tau_int` is in steps."""

    mean: float | None
    error: float | None = None
    tau_int: float | None = None
    problems: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    obs: Obs | None = field(default=None, repr=False, compare=False)

    @property
    def reliable(self) -> bool:
        return not self.problems

    def with_problems(self, problems: Iterable[str]) -> "Estimate":
        return replace(self, problems=guards.one_of_each_kind([*self.problems, *problems]))

    def as_dict(self) -> dict[str, Any]:
        summary = {"mean": self.mean, "error": self.error, "tau_int": self.tau_int, "reliable": self.reliable}
        return {**summary, "problems": list(self.problems), **self.details}


def estimate(
    values: Chains, weights: Chains | None = None, *, name: str = "chain", steps: Chains | None = None
) -> Estimate:
    """The mean Σ w x / Σ w over all chains, which may differ in length.

    `steps` numbers each chain's values where they are not consecutive. `name` names the ensemble in the Obs.
    A chain of fewer than five values is left out if there are longer ones, and otherwise there is no error.
    """
    labels = [label for label, chain in enumerate(values) if len(chain) >= SHORTEST_CHAIN]
    has_error = bool(labels)
    labels = labels or [label for label, chain in enumerate(values) if len(chain)]
    if not labels:
        return Estimate(None, problems=("no data: nothing has been measured yet; run more steps or discard fewer",))
    values = [np.asarray(values[label], dtype=float) for label in labels]
    weights = None if weights is None else [np.asarray(weights[label], dtype=float) for label in labels]
    pooled = np.concatenate(values)
    pooled_weights = np.ones(len(pooled)) if weights is None else np.concatenate(weights)
    if not (np.isfinite(pooled).all() and np.isfinite(pooled_weights).all()):
        raise InputError("the values or their weights are not all finite")
    if pooled_weights.min() < 0 or pooled_weights.max() == 0:
        raise InputError("weights must not be negative or all zero")
    mean = float(np.average(pooled, weights=pooled_weights))
    if not has_error:
        seen = "one field gives" if len(pooled) == 1 else f"fewer than {SHORTEST_CHAIN} measurements a chain give"
        return Estimate(mean, problems=(f"no error: {seen} a value without an error; measure more fields",))

    problems = guards.rarely_changes(values)
    if weights is not None:
        problems += guards.uneven_weights(weights)
        # The ratio's fluctuation to first order is w (x - mean) / <w>.
        scale = pooled_weights.mean()
        values = [mean + weight / scale * (chain - mean) for chain, weight in zip(values, weights, strict=True)]
    obs = make_obs(values, name, None if steps is None else [steps[label] for label in labels], labels)
    obs.reweighted = weights is not None
    if np.ptp(pooled) == 0:
        return Estimate(float(pooled[0]), problems=tuple(problems), obs=obs)
    return from_obs(obs, problems)


def from_obs(obs: Obs, problems: Iterable[str] = ()) -> Estimate:
    """The Gamma method's result for an Obs of one ensemble, with `problems` and those that the guards find."""
    analysis = analyse(obs)
    if analysis.error == 0:
        return Estimate(float(obs.value), obs=obs).with_problems([*problems, "rarely changes: the value is constant"])
    deltas = fluctuations(obs)
    found = [
        problem
        for guard in (guards.too_short, guards.chains_disagree, guards.skewed)
        for problem in guard(deltas, analysis)
    ]
    result = Estimate(float(obs.value), analysis.error, analysis.tau_int * analysis.spacing, obs=obs)
    return result.with_problems([*problems, *found])


def derive(function: Callable[[np.ndarray], float], parents: Sequence[Estimate]) -> Estimate:
    """A smooth function of the logarithms of positive means, such as a mass. It inherits their problems.

    `function` gets the array of means, and returns NaN where it is not defined.
    """
    problems = [problem for parent in parents for problem in parent.problems]
    if any(parent.mean is None or parent.mean < SMALLEST_SIGNAL * (parent.error or 0) for parent in parents):
        problems.append(
            f"weak signal: it takes the logarithm of a mean that is less than {SMALLEST_SIGNAL} errors above zero; "
            "raise steps or use a shorter distance"
        )
    means = np.array([parent.mean or 0.0 for parent in parents])
    value, gradient = _value_and_gradient(function, means)
    if not np.isfinite([value, *gradient]).all():
        return Estimate(None).with_problems(
            [*problems, "undefined: the formula has no solution for the measured means"]
        )
    if any(parent.error is None for parent in parents):
        return Estimate(value).with_problems(problems)
    return from_obs(linear_combination(value, gradient, [parent.obs for parent in parents]), problems)


def _value_and_gradient(function: Callable[[np.ndarray], float], means: np.ndarray) -> tuple[float, np.ndarray]:
    if means.min() <= 0:
        return np.nan, means
    shifts = np.diag(1e-6 * means)
    gradient = [(function(means + shift) - function(means - shift)) / (2 * shift.sum()) for shift in shifts]
    return float(function(means)), np.array(gradient)
