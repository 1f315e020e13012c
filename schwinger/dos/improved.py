"""The plain, density-of-states and best estimates of one observable, and of functions of several."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from schwinger.dos.controls import subtract_controls
from schwinger.dos.density import Density, EstimateSeries, UnusableSlopes, sampling_problems
from schwinger.dos.samples import PerChain, joined, laid_out
from schwinger.statistics.blocks import JoinedChains
from schwinger.statistics.estimate import Estimate, Judged, Linear, linearise
from schwinger.statistics.problems import Problem, one_of_each_kind

KINDS = ("plain", "dos", "best")
# An improved estimate replaces the plain one only if the ratio of their errors is below this. A smaller gain could be
# luck, and always taking the luckier of two errors would make it too small on average.
REAL_GAIN = 0.97
# The errors of improved estimates are themselves less certain, so one replaces another only below this ratio.
CLEAR_GAIN = 0.8


@dataclass(frozen=True)
class Improved(Judged):
    """Three estimates of one mean. `improve` and `derive` return it.

    Attributes
    ----------
    plain
        The samples' average.
    dos
        The mean of the density that the slopes give.
    best
        Both, combined with the control variates.
    density
        The `Density`, or None if there is none.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=2000)
    >>> list(schwinger.dos.improve(x, -x).estimates)
    ['plain', 'dos', 'best']
    """

    plain: Estimate
    dos: Estimate
    """Unknown if the slopes were unusable; `problems` then says why."""
    best: Estimate
    faults: tuple[Problem, ...]
    density: Density | None
    chains: JoinedChains
    series: dict[str, EstimateSeries]
    """What each estimate is the mean of. They share their samples, so `derive` sees every correlation."""

    @property
    def estimates(self) -> dict[str, Estimate]:
        """By kind, each with the problems of all."""
        return {kind: getattr(self, kind).with_faults(self.faults) for kind in KINDS}

    @property
    def error_ratios(self) -> dict[str, float | None]:
        """The plain error over each improved one."""
        errors = {"dos": self.dos.error, "best": self.best.error}
        return {
            kind: self.plain.error / error if error and self.plain.error else None for kind, error in errors.items()
        }

    def inheriting(self, faults: Iterable[Problem]) -> Self:
        """A copy that has these `faults` as well as its own."""
        return replace(self, faults=one_of_each_kind([*faults, *self.faults]))

    def as_json(self) -> dict[str, object]:
        """A dict of the three estimates, as `dos --json` prints them."""
        document = {kind: {"mean": each.mean, "error": each.error} for kind, each in self.estimates.items()}
        return {**document, **self.best.details, "reliable": self.reliable, "problems": list(self.problems)}


def improve(
    values: PerChain,
    slopes: PerChain,
    controls: PerChain | None = None,
    weights: PerChain | None = None,
    offsets: PerChain | None = None,
    signs: PerChain | None = None,
) -> Improved:
    """Estimate the mean of an observable plainly, from its density, and with control variates.

    Parameters
    ----------
    values, slopes, weights
        As for `reconstruct`.
    controls
        Quantities with the mean zero, as an array (samples, controls), or one such for each chain.
    offsets
        One more series with the mean zero, which cancels the values of some rare samples. `best` adds it to the values
        as it is.
    signs
        Those of a weight exp(-S) that may be negative. They are a factor of `weights` too, while the slopes, controls
        and offsets belong to |exp(-S)|.

    Returns
    -------
    Improved
        With `plain`, `dos` and `best`.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=2000)  # S = x²/2 and O = x, whose slope is -x
    >>> result = schwinger.dos.improve(x, -x)
    >>> bool(result.best.error < result.plain.error)
    True
    """
    all_values, chains = laid_out(values, "values", weights)
    all_slopes = joined(slopes, "slopes", chains)
    sign = np.ones(chains.size, np.float32) if signs is None else joined(signs, "signs", chains).astype(np.float32)
    columns = [] if controls is None else [sign[:, None] * joined(controls, "controls", chains, dimensions=2)]
    plain = start = EstimateSeries(all_values)
    try:
        density = Density(all_values, all_slopes, JoinedChains(chains.lengths, chains.weights * sign))
    except UnusableSlopes as reason:
        # The controls come from the same derivatives, so they are no more to be trusted.
        return _choose({"plain": plain}, [], chains, None, (reason.problem,))
    correction = sign * (density.series.samples - all_values)
    dos = density.series._replace(samples=all_values + correction)
    if offsets is not None:
        # Rare samples make heavy tails, and a run that met too few of them has a shifted mean and a small error.
        unseen = (all_values - chains.average(all_values)) * 2 * density.plain_tau / chains.size**1.5
        start = EstimateSeries(all_values + sign * joined(offsets, "offsets", chains), unseen=unseen)
    candidates = []
    if not sampling_problems(chains, density.plain):
        candidates = [_combined(start, dos, [-correction[:, None], *columns], chains, density.plain_tau), dos]
    return _choose({"plain": plain, "dos": dos}, candidates, chains, density, ())


def derive(function: Callable[..., float], *observables: Improved) -> Improved:
    """A smooth function of the means of observables from the same samples, with their correlations.

    Parameters
    ----------
    function
        It takes one number for each observable.
    *observables
        What `improve` gave for each.

    Returns
    -------
    Improved
        The three estimates of the function's value.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=2000)
    >>> first, second = schwinger.dos.improve(x + 6, -x), schwinger.dos.improve(x + 3, -x)
    >>> print(f"{schwinger.dos.derive(lambda a, b: a / b, first, second).best.mean:.1f}")
    2.0
    """
    chains = observables[0].chains
    linear, estimates = {}, {}
    for kind in KINDS:
        linear[kind] = linearise(function, *(getattr(observable, kind) for observable in observables))
        if linear[kind].value is not None and not (kind == "dos" and linear[kind].faults):
            estimates[kind] = _linearised(linear[kind], [each.series[kind] for each in observables], chains)
    faults = one_of_each_kind([*(fault for each in observables for fault in each.faults), *linear["best"].faults])
    if "plain" not in estimates or "best" not in estimates:
        faults = one_of_each_kind([*faults, *linear["plain"].faults])
        return Improved(Estimate(None), Estimate(None), Estimate(None), faults, None, chains, {})

    plain, best = chains.mean(estimates["plain"].samples), estimates["best"]
    if sampling_problems(chains, plain):
        return _choose(estimates, [], chains, None, faults)

    # The best estimates of the arguments need not give the best estimate of the function, since their plain errors may
    # cancel in it where their improved ones do not. So fit the controls again for the function itself, expanded about
    # the best means.
    deviations = np.array([each.series["plain"].samples - each.best.mean for each in observables])
    start = linear["best"].value + linear["best"].gradient @ deviations
    gains = [each.series["plain"].samples - other.samples for each in observables for other in each.series.values()]
    controls = [np.column_stack([start - best.samples, *gains])]
    again = _combined(EstimateSeries(start), best, controls, chains, plain.tau_int or 0.5)
    return _choose(estimates, [best, again], chains, None, faults)


def _combined(
    start: EstimateSeries, improved: EstimateSeries, controls: list[np.ndarray], chains: JoinedChains, tau_int: float
) -> EstimateSeries:
    """`start` with the control variates subtracted.

    The first control is the difference between the plain estimate and `improved`. Its coefficient says how much of
    `improved` the result contains, so the result takes the same share of the errors that resampling does not see.
    """
    samples, coefficients, refits = subtract_controls(start.samples, controls, chains, tau_int)
    share = min(1, abs(coefficients[0]))
    return EstimateSeries(
        samples, share * improved.untested, refits + share * improved.refits, start.unseen + share * improved.unseen
    )


def _choose(
    series: dict[str, EstimateSeries],
    candidates: list[EstimateSeries],
    chains: JoinedChains,
    density: Density | None,
    faults: tuple[Problem, ...],
) -> Improved:
    """`best` is the plain estimate unless a candidate beats it, and then the first unless a later one clearly does."""
    plain = series["plain"].estimate(chains)
    dos = series["dos"].estimate(chains, plain.tau_int or 0.5) if "dos" in series else Estimate(None)
    best, best_series, needed = plain, series["plain"], REAL_GAIN
    for candidate in candidates:
        estimate = candidate.estimate(chains, plain.tau_int or 0.5)
        if estimate.error is not None and estimate.error < needed * (best.error or 0):
            best, best_series, needed = estimate, candidate, CLEAR_GAIN
    faults = faults or sampling_problems(chains, plain, best)
    return Improved(plain, dos, best, faults, density, chains, {**series, "best": best_series})


def _linearised(linear: Linear, arguments: list[EstimateSeries], chains: JoinedChains) -> EstimateSeries:
    gradient = linear.gradient
    deviations = np.array([argument.samples - chains.average(argument.samples) for argument in arguments])
    untested = np.linalg.norm(gradient * [argument.untested for argument in arguments])
    refits = sum(slope * argument.refits for slope, argument in zip(gradient, arguments, strict=True))
    unseen = sum(slope * argument.unseen for slope, argument in zip(gradient, arguments, strict=True))
    return EstimateSeries(linear.value + gradient @ deviations, float(untested), refits, unseen)
