"""ρ(O) from slope samples, and the means that follow from it."""

import math
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from schwinger.dos.checks import SLOPE_THRESHOLD, slope_identities, zero_means
from schwinger.dos.cuts import gaps, pole
from schwinger.dos.fits import Family
from schwinger.dos.samples import PerChain, fold_of, joined, laid_out
from schwinger.dos.stretches import FEWEST_SAMPLES, CountedPiece, FittedPiece, Function
from schwinger.errors import InputError
from schwinger.statistics.blocks import JoinedChains
from schwinger.statistics.estimate import Estimate, Judged
from schwinger.statistics.problems import Kind, Problem

FEWEST_INDEPENDENT = 50


class UnusableSlopes(InputError):
    """The slopes are too few, or cannot belong to the values.

    Examples
    --------
    >>> try:
    ...     schwinger.dos.reconstruct(np.arange(5.0), np.zeros(5))
    ... except schwinger.dos.UnusableSlopes as error:
    ...     print(error.problem.kind)
    too few samples
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


class EstimateSeries(NamedTuple):
    """One number per sample, whose weighted mean is an estimate."""

    samples: np.ndarray
    untested: float = 0.0
    """An error that no resampling shows, because it comes from beyond the samples' range."""
    refits: np.ndarray | float = 0.0
    """How the mean would move if one fold took another's coefficients, for each pair. Its norm adds to the error."""
    unseen: np.ndarray | float = 0.0
    """Its norm is what one rare sample would add to the mean, if the controls did not cancel it.

    This and `refits` are arrays so that they keep their correlations when several series are combined.
    """

    def estimate(self, chains: JoinedChains, least_tau: float = 0.5) -> Estimate:
        """The mean, with all parts of its error.

        τ_int is later used to judge how well the error is known. `untested` does not come from the fluctuations, so
        τ_int is reduced where that part dominates.
        """
        result = chains.mean(self.samples, least_tau)
        if not result.error or not result.tau_int:
            return result
        measured = math.hypot(result.error, np.linalg.norm(self.refits), np.linalg.norm(self.unseen))
        error = math.hypot(measured, self.untested)
        return Estimate(result.mean, error, max(0.5, result.tau_int * (measured / error) ** 4))


class Density(Judged):
    """The probability density ρ of an observable O. `reconstruct` returns it.

    Attributes
    ----------
    mean, error
        Those of O under ρ.
    plain
        The samples' own average, for comparison.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=2000)
    >>> density = schwinger.dos.reconstruct(x, -x)
    >>> print(f"{density.expectation(np.square):.1f}")
    1.0
    """

    def __init__(
        self, values: np.ndarray, slopes: np.ndarray, chains: JoinedChains, family: Family | None = None
    ) -> None:
        self.values, self.slopes, self.chains, self._family = values, slopes, chains, family
        distinct = np.unique(values)
        if len(distinct) < FEWEST_SAMPLES:
            seen = f"a fit needs {FEWEST_SAMPLES} distinct values, not {len(distinct)}"
            raise UnusableSlopes(Problem(Kind.TOO_FEW_SAMPLES, seen))
        if (p_value := zero_means(slope_identities(values, slopes), chains).p_value) < SLOPE_THRESHOLD:
            seen = f"they cannot belong to these samples (p = {p_value:.0e})"
            cure = (
                "check their sign and order, and that they come from the whole action that the samples were drawn with"
            )
            raise UnusableSlopes(Problem(Kind.WRONG_SLOPES, seen, cure))
        self.plain = chains.mean(values)
        self.plain_tau = self.plain.tau_int or 0.5
        side = np.searchsorted(gaps(distinct), values)
        self._pieces = [piece for k in np.unique(side) for piece in self._split_at_poles(np.flatnonzero(side == k))]
        self.series = self._series(np.positive)
        result = self.series.estimate(chains, self.plain_tau)
        self.mean, self.error, self.tau_int = result.mean, result.error, result.tau_int
        self.faults = sampling_problems(chains, self.plain, result)

    @property
    def fits(self) -> list[str]:
        """The curve that cross-validation chose for each stretch of O."""
        return [piece.fit.name for _, piece in self._pieces if isinstance(piece, FittedPiece)]

    def density(self, at: ArrayLike) -> np.ndarray:
        """ρ, normalised to one, for the values of O in `at`."""
        at = np.asarray(at, dtype=np.float64)
        parts = [self.chains.weights[members].sum() * piece.density(at) for members, piece in self._pieces]
        return np.sum(parts, axis=0) / self.chains.size

    def slope(self, at: ArrayLike) -> np.ndarray:
        """The fitted d log ρ / dO for the values of O in `at`, or NaN where no curve was fitted."""
        at = np.asarray(at, dtype=np.float64)
        fitted = np.full(at.shape, np.nan)
        for _, piece in self._pieces:
            if isinstance(piece, FittedPiece):
                fitted = np.fmax(fitted, np.interp(at, piece.fit.grid, piece.fit.slopes[-1], np.nan, np.nan))
        return fitted

    def expectation(self, function: Function) -> float | complex:
        """<f(O)>. `function` maps an array of values to an array, which may be complex."""
        return self.expectation_with_error(function)[0]

    def expectation_with_error(self, function: Function) -> tuple[float, float] | tuple[complex, complex]:
        """The `expectation` of a `function` and its error. If it is complex, each part of it has its own error."""
        on_samples = function(self.values)
        if not np.isfinite(on_samples).all():
            raise InputError("the function must be finite at every sample")

        def estimate(part: Function) -> tuple[float, float]:
            series = self._series(lambda at: np.broadcast_to(part(function(at)), at.shape).astype(np.float64))
            result = series.estimate(self.chains, self.plain_tau)
            return result.mean or 0.0, result.error or 0.0

        if not np.iscomplexobj(on_samples):
            return estimate(np.real)
        means, errors = zip(estimate(np.real), estimate(np.imag), strict=True)
        return complex(*means), complex(*errors)

    def _series(self, function: Function) -> EstimateSeries:
        samples, untested = function(self.values), np.zeros(len(self._pieces))
        for index, (members, piece) in enumerate(self._pieces):
            samples[members], untested[index] = piece.series(function, samples[members])
        return EstimateSeries(samples, float(np.linalg.norm(untested)) * 2 * self.plain_tau / self.chains.size)

    def _piece(self, members: np.ndarray) -> FittedPiece | CountedPiece:
        values, weights = self.values[members], np.abs(self.chains.weights[members])
        if len(np.unique(values[weights > 0])) < FEWEST_SAMPLES:
            return CountedPiece(values, self.values.std() / 10)
        folds = fold_of(len(members))
        return FittedPiece(values, self.slopes[members], weights, folds, 2 * self.plain_tau, self._family)

    def _split_at_poles(self, members: np.ndarray) -> list[tuple[np.ndarray, FittedPiece | CountedPiece]]:
        """Fit these samples as one piece, or as several if the slope has poles. A cut that doubles the error is undone.

        Cutting only where it lowers the error would bias the result. It would cut the runs in which a sample came close
        to the pole, and leave those uncut that happen to lack such a sample.
        """
        values = self.values[members]
        whole = self._piece(members)
        series = whole.series(np.positive, values)[0]
        if (cut := pole(values, self.slopes[members], series - np.median(series))) is None:
            return [(members, whole)]
        pieces = [piece for side in (values < cut, values >= cut) for piece in self._split_at_poles(members[side])]
        cut_series = np.concatenate([piece.series(np.positive, self.values[part])[0] for part, piece in pieces])
        return pieces if cut_series.std() < 2 * series.std() else [(members, whole)]


def sampling_problems(chains: JoinedChains, *results: Estimate) -> tuple[Problem, ...]:
    independent = chains.size / max(np.mean(chains.weights**2), *(2 * (result.tau_int or 0) for result in results))
    seen = f"about {independent:.0f} are independent, and an error needs {FEWEST_INDEPENDENT}"
    return () if independent >= FEWEST_INDEPENDENT else (Problem(Kind.TOO_FEW_SAMPLES, seen),)


def reconstruct(
    values: PerChain, slopes: PerChain, weights: PerChain | None = None, fit: Family | None = None
) -> Density:
    """The density of an observable, from its values and their slope samples in chain order.

    Parameters
    ----------
    values
        The observable on each sample: one 1-D array, or one for each chain.
    slopes
        The `Derivatives.slopes` of the same samples.
    weights
        Their weights, if they have any.
    fit
        "polynomial", "spline" or "local" keeps cross-validation to that family of curves.

    Returns
    -------
    Density
        With the `mean` and `error` of the observable, and the function `density`.

    Raises
    ------
    UnusableSlopes
        If the slopes are too few, or cannot belong to the values.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=2000)  # S = x²/2 and O = x, whose slope is -x
    >>> print(f"{schwinger.dos.reconstruct(x, -x).density(0.0):.2f}")
    0.40
    """
    if fit not in (None, *get_args(Family)):
        raise InputError(f"fit must be one of {', '.join(get_args(Family))}, not {fit!r}")
    all_values, chains = laid_out(values, "values", weights)
    return Density(all_values, joined(slopes, "slopes", chains), chains, fit)
