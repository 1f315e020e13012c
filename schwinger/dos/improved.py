"""The plain, density-of-states and best estimates of one observable, and of functions of several."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from schwinger.dos.controls import subtract_controls
from schwinger.dos.density import Density, Series, UnusableSlopes, sampling_problems
from schwinger.dos.samples import PerChain, joined, laid_out
from schwinger.statistics.blocks import Chains, Mean

UNKNOWN = Mean(np.nan, np.nan, np.nan)
# Below this ratio of errors a gain is more than the luck of the draw, which would make the smaller error too small.
REAL_GAIN = 0.97


@dataclass(frozen=True)
class Improved:
    plain: Mean
    dos: Mean
    """NaN if the slopes were unusable; `problems` then says why."""
    best: Mean
    problems: list[str]
    density: Density | None
    chains: Chains
    series: dict[str, Series]
    """What each estimate is the mean of. They share their samples, so `derive` sees every correlation."""

    @property
    def reliable(self) -> bool:
        return not self.problems

    @property
    def error_ratios(self) -> dict[str, float]:
        """The plain error over each improved one."""
        estimates = {"dos": self.dos, "best": self.best}
        return {name: self.plain.error / each.error if each.error else np.nan for name, each in estimates.items()}

    def as_json(self) -> dict[str, Any]:
        estimates = {"plain": self.plain, "dos": self.dos, "best": self.best}
        document = {name: {"mean": value.mean, "error": value.error} for name, value in estimates.items()}
        return {**document, "reliable": self.reliable, "problems": self.problems}


def improve(
    values: PerChain,
    slopes: PerChain,
    controls: PerChain | None = None,
    weights: PerChain | None = None,
    offsets: PerChain | None = None,
) -> Improved:
    """All three estimates of <O>. `controls` have the mean zero: per chain an array (samples, controls).

    `offsets` is one more series with the mean zero, whose coefficient is known: `best` adds it to the values as it is.
    """
    all_values, chains = laid_out(values, "values", weights)
    all_slopes = joined(slopes, "slopes", chains)
    columns = [] if controls is None else [joined(controls, "controls", chains, dimensions=2)]
    series = {"plain": Series(all_values)}
    try:
        density = Density(all_values, all_slopes, chains)
    except UnusableSlopes as reason:
        # The controls come from the same derivatives, so they are no more to be trusted.
        return _combine(series, [], chains, None, [str(reason)])
    columns.insert(0, (all_values - density.series.samples)[:, None])
    start = all_values if offsets is None else all_values + joined(offsets, "offsets", chains)
    return _combine({**series, "dos": density.series}, columns, chains, density, [], start)


def derive(function: Callable[..., float], *observables: Improved) -> Improved:
    """A smooth function of the means of observables from the same samples, such as `lambda a, b: np.log(a / b)`."""
    chains = observables[0].chains
    problems = list(dict.fromkeys(problem for observable in observables for problem in observable.problems))
    estimates = {}
    for name in ("plain", "dos", "best"):
        if all(name in observable.series for observable in observables):
            estimates[name] = _linearised(function, [observable.series[name] for observable in observables], chains)
    estimates = {name: series for name, series in estimates.items() if np.isfinite(series.samples).all()}
    if "plain" not in estimates or "best" not in estimates:
        problems = [*problems, "undefined: the formula has no value at the measured means"]
        return Improved(UNKNOWN, UNKNOWN, UNKNOWN, problems, None, chains, {})
    if not _is_linear(function, [observable.best for observable in observables]):
        problems = [
            *problems,
            "weak signal: the formula is far from linear within the errors of the means; raise steps",
        ]

    # Each argument's best need not make the function's best: the plain errors may cancel where theirs do not.
    # So combine again, about the sharpest means.
    means, gradient = _gradient(function, [observable.series["best"] for observable in observables], chains)
    start = function(*means) + gradient @ (
        np.array([each.series["plain"].samples for each in observables]) - means[:, None]
    )
    gains = [each.series["plain"].samples - other.samples for each in observables for other in each.series.values()]
    return _combine(
        estimates, [np.column_stack([start - estimates["best"].samples, *gains])], chains, None, problems, start
    )


def _combine(
    series: dict[str, Series],
    controls: list[np.ndarray],
    chains: Chains,
    density: Density | None,
    problems: list[str],
    start: np.ndarray | None = None,
) -> Improved:
    plain = series["plain"].estimate(chains)
    dos = series["dos"].estimate(chains, plain.tau_int) if "dos" in series else UNKNOWN
    values = series["plain"].samples if start is None else start
    # The first control leads from the plain estimate to an improved one, and brings its untested error along.
    untested = series.get("best", series.get("dos", series["plain"])).untested

    best, best_series = plain, series["plain"]
    if controls and not sampling_problems(chains, plain.tau_int):
        samples, coefficients = subtract_controls(values, controls, chains, plain.tau_int)
        combined = Series(samples, min(1, abs(coefficients[0])) * untested)
        if (estimate := combined.estimate(chains, plain.tau_int)).error < REAL_GAIN * plain.error:
            best, best_series = estimate, combined
    problems = problems or sampling_problems(chains, max(plain.tau_int, best.tau_int))
    return Improved(plain, dos, best, problems, density, chains, {**series, "best": best_series})


def _gradient(function: Callable[..., float], arguments: list[Series], chains: Chains) -> tuple[np.ndarray, np.ndarray]:
    means = np.array([chains.average(argument.samples) for argument in arguments])
    steps = 1e-6 * np.array([abs(mean) or 1.0 for mean in means])
    with np.errstate(all="ignore"):
        differences = [function(*(means + step)) - function(*(means - step)) for step in np.diag(steps)]
    return means, np.array(differences) / (2 * steps)


def _linearised(function: Callable[..., float], arguments: list[Series], chains: Chains) -> Series:
    means, gradient = _gradient(function, arguments, chains)
    deviations = np.array([argument.samples for argument in arguments]) - means[:, None]
    untested = np.linalg.norm(gradient * [argument.untested for argument in arguments])
    with np.errstate(all="ignore"):
        return Series(function(*means) + gradient @ deviations, float(untested))


def _is_linear(function: Callable[..., float], arguments: list[Mean]) -> bool:
    """Whether two errors up and two errors down move the function by amounts that are alike."""
    means = np.array([argument.mean for argument in arguments])
    with np.errstate(all="ignore"):
        for step in np.diag([2 * argument.error for argument in arguments]):
            up, down = function(*(means + step)) - function(*means), function(*means) - function(*(means - step))
            if not abs(up - down) <= abs(up + down) / 3:
                return False
    return True
