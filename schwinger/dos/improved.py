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
# Two improved estimates are each less sure of their error, so one needs a wider lead over the other.
CLEAR_GAIN = 0.8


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

    `offsets` is one more series with the mean zero, which cancels the values of some rare samples. `best` adds it to
    the values as it is.
    """
    all_values, chains = laid_out(values, "values", weights)
    all_slopes = joined(slopes, "slopes", chains)
    columns = [] if controls is None else [joined(controls, "controls", chains, dimensions=2)]
    plain = start = Series(all_values)
    try:
        density = Density(all_values, all_slopes, chains)
    except UnusableSlopes as reason:
        # The controls come from the same derivatives, so they are no more to be trusted.
        return _choose({"plain": plain}, [], chains, None, [str(reason)])
    if offsets is not None:
        # Rare samples make heavy tails, and a run that met too few of them has a shifted mean and a small error.
        unseen = (all_values - density.plain.mean) * 2 * density.plain.tau_int / chains.size**1.5
        start = Series(all_values + joined(offsets, "offsets", chains), unseen=unseen)
    candidates = []
    if not sampling_problems(chains, density.plain.tau_int):
        columns.insert(0, (all_values - density.series.samples)[:, None])
        candidates = [_combined(start, density.series, columns, chains, density.plain.tau_int), density.series]
    return _choose({"plain": plain, "dos": density.series}, candidates, chains, density, [])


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
    if not _is_linear(function, [observable.dos for observable in observables]):
        estimates.pop("dos", None)
    if not _is_linear(function, [observable.best for observable in observables]):
        problems = [
            *problems,
            "weak signal: the formula is far from linear within the errors of the means; raise steps",
        ]

    tau_int, best = chains.tau_int(estimates["plain"].samples), estimates["best"]
    if sampling_problems(chains, tau_int):
        return _choose(estimates, [], chains, None, problems)

    # Each argument's best need not make the function's best: the plain errors may cancel where theirs do not.
    # So combine again, about the sharpest means.
    means, gradient = _gradient(function, [observable.series["best"] for observable in observables], chains)
    plains = np.array([each.series["plain"].samples for each in observables])
    start = function(*means) + gradient @ (plains - means[:, None])
    gains = [each.series["plain"].samples - other.samples for each in observables for other in each.series.values()]
    again = _combined(Series(start), best, [np.column_stack([start - best.samples, *gains])], chains, tau_int)
    return _choose(estimates, [best, again], chains, None, problems)


def _combined(start: Series, improved: Series, controls: list[np.ndarray], chains: Chains, tau_int: float) -> Series:
    """The first control leads from the plain estimate to `improved`, and brings a share of its further errors along."""
    samples, coefficients, refits = subtract_controls(start.samples, controls, chains, tau_int)
    share = min(1, abs(coefficients[0]))
    return Series(
        samples, share * improved.untested, refits + share * improved.refits, start.unseen + share * improved.unseen
    )


def _choose(
    series: dict[str, Series], candidates: list[Series], chains: Chains, density: Density | None, problems: list[str]
) -> Improved:
    """`best` is the plain estimate unless a candidate beats it, and then the first unless a later one clearly does."""
    plain = series["plain"].estimate(chains)
    dos = series["dos"].estimate(chains, plain.tau_int) if "dos" in series else UNKNOWN
    best, best_series, needed = plain, series["plain"], REAL_GAIN
    for candidate in candidates:
        if (estimate := candidate.estimate(chains, plain.tau_int)).error < needed * best.error:
            best, best_series, needed = estimate, candidate, CLEAR_GAIN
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
        refits = sum(slope * argument.refits for slope, argument in zip(gradient, arguments, strict=True))
        unseen = sum(slope * argument.unseen for slope, argument in zip(gradient, arguments, strict=True))
        return Series(function(*means) + gradient @ deviations, float(untested), refits, unseen)


def _is_linear(function: Callable[..., float], arguments: list[Mean]) -> bool:
    """Whether two errors up and two errors down move the function by amounts that are alike."""
    means = np.array([argument.mean for argument in arguments])
    with np.errstate(all="ignore"):
        for step in np.diag([2 * argument.error for argument in arguments]):
            up, down = function(*(means + step)) - function(*means), function(*means) - function(*(means - step))
            if not abs(up - down) <= abs(up + down) / 3:
                return False
    return True
