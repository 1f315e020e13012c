"""Means with errors, and the reasons not to trust them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from schwinger.errors import InputError
from schwinger.statistics import guards
from schwinger.statistics.gamma import (
    SHORTEST_CHAIN,
    Chains,
    analyse,
    correlations,
    fluctuations,
    load_pyerrors,
    make_obs,
)
from schwinger.statistics.problems import Problem, one_of_each_kind

if TYPE_CHECKING:
    from pyerrors import Obs

# How far the changes of a function over two errors up and two errors down may differ, as a share of their sum.
# A logarithm reaches this when its argument is five errors above zero.
LARGEST_BEND = 0.2


class Judged:
    """A result with its typed `faults`. Users read them as the sentences in `problems`."""

    faults: tuple[Problem, ...]

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(map(str, self.faults))

    @property
    def reliable(self) -> bool:
        return not self.faults


@dataclass(frozen=True)
class Estimate(Judged):
    """What cannot be known is None, never NaN. `tau_int` is in steps, and the largest among several ensembles."""

    mean: float | None
    error: float | None = None
    tau_int: float | None = None
    faults: tuple[Problem, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)
    obs: "Obs | None" = field(default=None, repr=False, compare=False)

    def with_faults(self, faults: Iterable[Problem]) -> Self:
        return replace(self, faults=one_of_each_kind([*self.faults, *faults]))

    def as_json(self) -> dict[str, object]:
        summary = {"mean": self.mean, "error": self.error, "tau_int": self.tau_int, "reliable": self.reliable}
        return {**summary, "problems": list(self.problems), **self.details}


def estimate(
    values: Chains, weights: Chains | None = None, *, name: str = "chain", steps: Chains | None = None
) -> Estimate:
    """The mean Σ w x / Σ w over all chains, which may differ in length. Weights may have either sign.

    `steps` numbers each chain's values where they are not consecutive. `name` names the ensemble in the Obs.
    A chain of fewer than five values is left out if there are longer ones, and otherwise there is no error.
    """
    if not any(map(len, values)):
        return unknown(Problem("no data", "nothing has been measured yet", "run more steps or discard fewer"))
    shortest = SHORTEST_CHAIN if max(map(len, values)) >= SHORTEST_CHAIN else 1
    kept = [np.asarray(chain, dtype=float) for chain in values if len(chain) >= shortest]
    kept_weights = [chain for chain in weights or () if len(chain) >= shortest]
    pooled = np.concatenate(kept)
    pooled_weights = np.concatenate(kept_weights or [np.ones(len(pooled))])
    if not (np.isfinite(pooled).all() and np.isfinite(pooled_weights).all()):
        raise InputError("the values or their weights are not all finite")
    if not pooled_weights.sum():
        return unknown(Problem("sign problem", "the weights sum to zero", "raise steps"))
    if (obs := make_obs(values, weights, name, steps)) is None:
        seen = "one field gives" if len(pooled) == 1 else f"fewer than {SHORTEST_CHAIN} measurements a chain give"
        problem = Problem("no error", f"{seen} a value without an error", "measure more fields")
        return Estimate(float(np.average(pooled, weights=pooled_weights)), faults=(problem,))
    faults = guards.rarely_changes(kept)
    if kept_weights:
        faults += guards.cancelling_weights(kept_weights) + guards.uneven_weights(list(map(np.abs, kept_weights)))
    if np.ptp(pooled) == 0:
        return Estimate(float(pooled[0]), faults=tuple(faults), obs=obs)
    return from_obs(obs, faults)


def check_discard(discard: int, lengths: Iterable[int], unit: str) -> None:
    """Refuse a number of steps or fields to drop from the start of each chain, unless it leaves something."""
    if discard < 0:
        raise InputError(f"discard must not be negative, not {discard}")
    if discard and discard >= max(lengths, default=0):
        raise InputError(f"discard: no chain is longer than {discard} {unit}")


def unknown(*faults: Problem) -> Estimate:
    return Estimate(None).with_faults(faults)


def from_obs(obs: "Obs", faults: Iterable[Problem] = ()) -> Estimate:
    """The Gamma method's result, with `faults` and those that the guards find in each of its ensembles."""
    analyses = {name: analysis for name, analysis in analyse(obs).items() if analysis.error}
    if not analyses:
        constant = Problem("rarely changes", "the value is constant")
        return Estimate(float(obs.value), obs=obs).with_faults([*faults, constant])
    found = [
        problem
        for name, analysis in analyses.items()
        for guard in (guards.too_short, guards.chains_disagree, guards.skewed)
        for problem in guard(fluctuations(obs, name), analysis)
    ]
    tau_int = max(analysis.tau_int * analysis.spacing for analysis in analyses.values())
    return Estimate(float(obs.value), float(obs.dvalue), tau_int, obs=obs).with_faults([*faults, *found])


class Linear(NamedTuple):
    """A function to first order about its arguments' means. `value` is None where it is not defined."""

    value: float | None
    gradient: np.ndarray
    faults: tuple[Problem, ...]


def linearise(function: Callable[..., float], *parents: Estimate) -> Linear:
    """`function` takes one number for each parent. Where it is not defined it returns NaN, or raises as `math` does."""
    means = np.array([parent.mean for parent in parents], dtype=float)
    errors = np.array([parent.error or 0.0 for parent in parents])

    def along(shifts: np.ndarray) -> np.ndarray:
        return np.array([_or_nan(function, means + shift) for shift in shifts])

    steps = 1e-6 * np.array([max(abs(mean), error) or 1.0 for mean, error in zip(means, errors, strict=True)])
    value, gradient = _or_nan(function, means), (along(np.diag(steps)) - along(-np.diag(steps))) / (2 * steps)
    if not np.isfinite([value, *gradient]).all():
        return Linear(None, gradient, (Problem("undefined", "the formula has no value at the measured means"),))
    if not errors.any():
        return Linear(value, gradient, ())
    # The parents fluctuate together along the rows of a square root of their covariance.
    known = all(parent.obs is not None for parent in parents)
    spreads, axes = np.linalg.eigh(correlations([parent.obs for parent in parents]) if known else np.eye(len(means)))
    shifts = 2 * errors * (axes * np.sqrt(spreads.clip(0)) @ axes.T)
    up, down = along(shifts) - value, value - along(-shifts)
    if np.maximum(np.linalg.norm(up - down), abs(np.sum(up - down))) <= LARGEST_BEND * np.linalg.norm(up + down):
        return Linear(value, gradient, ())
    seen = "the formula is far from linear within the errors of its means"
    return Linear(value, gradient, (Problem("weak signal", seen, "raise steps or use a shorter distance"),))


def _or_nan(function: Callable[..., float], arguments: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        try:
            value = float(function(*arguments)) if np.isfinite(arguments).all() else np.nan
        except (ArithmeticError, ValueError):
            return np.nan
    return value if np.isfinite(value) else np.nan


def derive(function: Callable[..., float], *parents: Estimate) -> Estimate:
    """A smooth function of means from one ensemble or several, with their correlations and their problems."""
    value, gradient, found = linearise(function, *parents)
    faults = [*(fault for parent in parents for fault in parent.faults), *found]
    if value is None or any(parent.obs is None for parent in parents):
        return Estimate(value).with_faults(faults)
    combine = load_pyerrors().derived_observable
    return from_obs(
        combine(lambda _, **__: np.float64(value), [each.obs for each in parents], man_grad=gradient), faults
    )


def log_ratio(earlier: float, later: float) -> float:
    """An effective mass or potential. It is undefined unless both means are positive."""
    return np.log(earlier) - np.log(later)
