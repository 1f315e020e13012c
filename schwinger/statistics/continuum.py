"""The limit of zero lattice spacing, from several fits whose spread is part of the error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import chdtrc, softmax, xlogy

from schwinger.statistics.estimate import Estimate, unknown
from schwinger.statistics.gamma import analyse, load_pyerrors, systematic_error
from schwinger.statistics.problems import Kind, Problem
from schwinger.statistics.windows import POOR_FIT

if TYPE_CHECKING:
    from pyerrors import Obs

FEWEST_SPACINGS = 3
MOST_DROPPED = 2
GROSS_FAILURE = 1e-4  # a p-value
LONGEST_STEP = 0.3  # from the finest lattice to the limit, as a share of the larger of the two

TERMS = {"a": lambda a: a, "a²": lambda a: a**2, "a² ln a": lambda a: xlogy(a**2, a), "a⁴": lambda a: a**4}


class Form(NamedTuple):
    """A constant plus a multiple of each term. `prior` is its weight before the data are seen."""

    terms: tuple[str, ...]
    prior: float = 1.0
    bound: float = 0.0
    """If not zero, theory gives the last term's coefficient as 0 ± this, which the fit takes as one more datum."""

    def __str__(self) -> str:
        return " + ".join(self.terms) + (" (bounded)" if self.bound else "")

    @property
    def free_terms(self) -> int:
        return len(self.terms) - bool(self.bound)

    def columns(self, spacings: np.ndarray) -> np.ndarray:
        return np.array([np.ones(len(spacings)), *(TERMS[term](spacings) for term in self.terms)])


# A logarithm can move the limit by many errors of the a² fit and leave its χ² good. With the double weight, two-error
# intervals from three spacings cover 92 % at the worst size of that term, and with a single one 87 %.
EVEN_POWERS = (Form(("a²",)), Form(("a²", "a⁴")))
WITH_LOGARITHM = (*EVEN_POWERS, Form(("a²", "a² ln a"), 2.0))
LINEAR = (Form(("a",)), Form(("a", "a²"), 2.0))


def with_bounded_logarithm(bound: float) -> tuple[Form, ...]:
    return Form(("a²",)), Form(("a²", "a² ln a"), 1.0, bound), Form(("a²", "a⁴", "a² ln a"), 2.0, bound)


@dataclass(frozen=True, eq=False)
class Fit:
    """One form on all lattices but the `dropped` coarsest spacings."""

    form: Form
    dropped: int
    dropped_points: int
    """The ensembles at those spacings."""
    parameters: np.ndarray
    limit: "Obs"
    chi_squared: float
    freedom: int

    @property
    def p_value(self) -> float | None:
        return float(chdtrc(self.freedom, self.chi_squared)) if self.freedom else None

    @property
    def log_weight(self) -> float:
        """A dropped point costs what it does in Akaike's criterion. A further term costs nothing, since the theory
        says that it is there, whether or not the data can see it."""
        return float(np.log(self.form.prior) - self.chi_squared / 2 - self.dropped_points)

    def __call__(self, spacings: np.ndarray) -> np.ndarray:
        return self.parameters @ self.form.columns(spacings)


class Limit(NamedTuple):
    """The mean of the fits' limits under their `weights`."""

    result: Estimate
    fits: tuple[Fit, ...] = ()
    weights: tuple[float, ...] = ()


def continuum_limit(spacings: Sequence[float], values: Sequence[Estimate], forms: Sequence[Form]) -> Limit:
    """From independent ensembles. The variance is the fits' mean variance plus the variance of their limits.

    The result has the problems of the extrapolation, and not yet those of `values`. Values without an error are left
    out, and ensembles at one spacing must be given the same number for it.
    """
    points = [(a, value.obs) for a, value in zip(spacings, values, strict=True) if value.error and value.obs]
    for _, obs in points:
        analyse(obs)
    distinct = sorted({a for a, _ in points}, reverse=True)
    # One coefficient for all fits, so that its doubt does not average out between them.
    unit_doubt = systematic_error(1.0, "bound", *(obs for _, obs in points))
    fits = tuple(
        _fit(points, distinct[dropped], form, unit_doubt)
        for form in forms
        for dropped in range(MOST_DROPPED + 1)
        # A fit through every point has a large error, so it is not made where a larger set has already been cut once.
        if len(distinct) - dropped > form.free_terms + (dropped > 1)
    )
    if not fits:
        return Limit(unknown(Problem(Kind.TOO_FEW_SPACINGS, "fewer than two spacings have a value with an error")))
    weights = softmax([fit.log_weight for fit in fits])
    limits, errors = np.array([(fit.limit.value, fit.limit.dvalue) for fit in fits]).T
    average: Obs = np.dot(weights, np.array([fit.limit for fit in fits]))
    analyse(average)
    error = float(np.sqrt(weights @ (errors**2 + (limits - average.value) ** 2)))
    obs = average + systematic_error(np.sqrt(max(0, error**2 - average.dvalue**2)), "form", average)
    statistical = math.hypot(*(average.e_dvalue[source] for source in average.mc_names))
    details = {"statistical_error": statistical, "systematic_error": math.sqrt(max(0, error**2 - statistical**2))}
    finest = np.mean([obs.value for a, obs in points if a == distinct[-1]])
    faults = _too_few(len(distinct)) + _poor_fit(fits, distinct[0]) + _long_step(float(finest), average.value, error)
    return Limit(Estimate(float(average.value), error, None, tuple(faults), details, obs), fits, (*weights.tolist(),))


def _fit(points: Sequence[tuple[float, "Obs"]], coarsest: float, form: Form, unit_doubt: "Obs") -> Fit:
    """pyerrors starts its search at parameters of order 1, so the values are scaled to that."""
    left_out = [a for a, _ in points if a > coarsest]
    points = [(a, obs) for a, obs in points if a <= coarsest]
    scale = max(abs(obs.value) + obs.dvalue for _, obs in points)
    scaled = [obs / scale for _, obs in points]
    coefficient = form.bound / scale * unit_doubt
    for obs in (*scaled, coefficient):
        analyse(obs)
    priors = {len(form.terms): coefficient} if form.bound else None

    def model(parameters: np.ndarray, spacings: np.ndarray) -> np.ndarray:
        constant, *columns = form.columns(np.atleast_1d(spacings))
        return sum((parameters[i] * column for i, column in enumerate(columns, 1)), parameters[0] * constant)

    found = load_pyerrors().least_squares([a for a, _ in points], scaled, model, priors, silent=True)
    limit = found[0] * scale
    analyse(limit)
    parameters = scale * np.array([each.value for each in found])
    return Fit(form, len(set(left_out)), len(left_out), parameters, limit, float(found.chisquare), int(found.dof))


def _too_few(count: int) -> list[Problem]:
    if count >= FEWEST_SPACINGS:
        return []
    return [Problem(Kind.TOO_FEW_SPACINGS, "two spacings cannot test the form of the fit", "add a finer lattice")]


def _poor_fit(fits: Sequence[Fit], coarsest: float) -> list[Problem]:
    """A short form that fails just loses its weight, if a longer one can be tested and holds.

    A form with as many parameters as points goes through any values. If only such forms are left, a gross failure of
    the shorter ones shows that the coarsest lattice lies outside the range in which a few terms describe the artefacts.
    """
    longest = max(fit.form.free_terms for fit in fits)
    tested = {fit: p_value for fit in fits if (p_value := fit.p_value) is not None}
    of_longest = [p_value for fit, p_value in tested.items() if fit.form.free_terms == longest]
    best, limit = (max(of_longest), POOR_FIT) if of_longest else (max(tested.values(), default=1.0), GROSS_FAILURE)
    if best >= limit:
        return []
    seen = f"no fit that can be tested describes the values (p = {best:.1g} at best)"
    cure = f"the lattice with a g = {coarsest:.3g} (beta {coarsest**-2:.3g}) is too coarse; replace it by a finer one"
    return [Problem(Kind.POOR_FIT, seen, cure, statistic=best, limit=limit)]


def _long_step(finest: float, limit: float, error: float) -> list[Problem]:
    """Where the leading artefact is this large, the terms that no form has cannot be small."""
    if abs(finest - limit) <= max(LONGEST_STEP * max(abs(finest), abs(limit)), 2 * error):
        return []
    seen = f"the finest lattice gives {finest:.3g}, far from the limit"
    return [Problem(Kind.COARSE_LATTICES, seen, "add finer lattices, or smear the links")]
