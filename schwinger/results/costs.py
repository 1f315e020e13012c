"""What an ensemble cost, and what that makes one independent sample of an observable cost."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from schwinger.linalg.counts import Counts
from schwinger.observables.recorded import loop_names
from schwinger.results.ensemble import Ensemble
from schwinger.statistics.estimate import Estimate
from schwinger.statistics.series import Series, analyse_chains

CHARGE = "charge_squared"


@dataclass(frozen=True)
class SampleCost:
    """Of one independent sample of the target, without warm-up. All numbers share the `relative_error`.

    Where the observable's mean is not `reliable`, the true cost may be far higher.
    """

    reliable: bool
    tau_int: float | None = None
    """The raw chain's, since the quick noise of an audit's weights would hide it."""
    steps: float | None = None
    relative_error: float | None = None
    seconds: float | None = None
    counts: dict[str, float] | None = None

    def error_of(self, number: float | None) -> float | None:
        return None if number is None or self.relative_error is None else number * self.relative_error


@dataclass(frozen=True)
class Costs:
    """Sums over all chains, with any discarded steps. Imported fields and older chains lack some of them."""

    steps: int
    acceptance: float | None
    sampling_seconds: float | None
    warm_up_seconds: float | None
    sampling_counts: dict[str, int] | None
    warm_up_counts: dict[str, int] | None
    samples: dict[str, SampleCost]
    """For the square loops and for Q²."""


def costs_of(ensemble: Ensemble) -> Costs:
    """The costs are those of the chain's own steps, so they leave out what control variates could gain."""
    ensemble, chains = ensemble.viewed(plain=True), ensemble.stored.chains
    steps, seconds = sum(chain.steps for chain in chains), ensemble.sampling_seconds or None
    works = [chain.work for chain in chains if chain.work]
    is_counted = bool(works) and len(works) == len(chains)
    counts = _summed(work.sampling for work in works) if is_counted else None

    def sample_cost(name: str) -> SampleCost:
        result, raw = ensemble.result(name), ensemble.result(name, raw=True)
        if not (found := steps_per_sample(result)):
            return SampleCost(reliable=False)
        share = found[0] / steps
        own_counts = {kind: share * count for kind, count in counts.items()} if counts else None
        return SampleCost(result.reliable, raw.tau_int, *found, seconds and share * seconds, own_counts)

    return Costs(
        steps,
        ensemble.acceptance,
        seconds,
        sum(work.warm_up_seconds for work in works) if is_counted else None,
        counts,
        _summed(work.warm_up for work in works) if is_counted else None,
        {name: sample_cost(name) for name in [*loop_names(ensemble.settings.lattice), CHARGE]},
    )


def steps_per_sample(result: Estimate) -> tuple[float, float] | None:
    """How many steps lower a mean's variance as much as one independent draw from the target, and its relative error.

    That is N error² / variance. Without weights it is 2 tau_int, and weights and signs add a factor.
    """
    if not ((series := result.series) and (analysis := result.analysis)):
        return None
    count, tau_int = len(series.pooled(series.values)), analysis.tau_int
    tau_variance = 4 * max(analysis.window + 0.5 - tau_int, 1) / count  # relative, by Wolff's eq. 42
    factor, factor_error = _loss_to_weights(series) if series.weighting.product else (1.0, 0.0)
    if not math.isfinite(factor):
        return None
    return 2 * analysis.tau_in_steps * factor, math.sqrt(tau_variance + factor_error**2)


def _loss_to_weights(series: Series) -> tuple[float, float]:
    """<w² d²> <|w|> / (<w>² <|w| d²>) with d = value - mean, and its relative error."""
    weights, squares = series.pooled(series.weights), (series.pooled(series.values) - series.mean) ** 2
    columns = np.array([weights**2 * squares, np.abs(weights), weights, np.abs(weights) * squares])
    means, powers = columns.mean(axis=1), np.array([1, 1, -2, -1])
    if not means.all():  # one field has all the weight
        return math.inf, math.inf
    return float(np.exp(powers @ np.log(np.abs(means)))), analyse_chains([powers @ (columns.T / means).T]).error


def _summed(counts: Iterable[Counts]) -> dict[str, int]:
    rows = list(map(asdict, counts))
    return {name: sum(row[name] for row in rows) for name in rows[0]}
