"""Means and functions of means, with their errors. `measurement.guards` says whether those can be believed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.markup import html_table, text_table
from schwinger.statistics.gamma import (
    SHORTEST_CHAIN,
    Analysis,
    analyse,
    correlations,
    load_pyerrors,
    make_obs,
)
from schwinger.statistics.notation import with_error
from schwinger.statistics.problems import Kind, Problem, one_of_each_kind
from schwinger.statistics.series import Series, first_order

if TYPE_CHECKING:
    from pyerrors import Obs

# How far the changes of a function over two errors up and two errors down may differ, as a share of their sum.
# A logarithm reaches this when its argument is five errors above zero.
LARGEST_BEND = 0.2

COLUMNS = ("mean", "tau_int", "reliable")

_CONSTANT = Problem(Kind.RARELY_CHANGES, "the value never changed, so its spread is unknown", "raise steps")


class Judged:
    """A result with its typed `faults`. Users read them as the sentences in `problems`."""

    faults: tuple[Problem, ...]

    @property
    def problems(self) -> tuple[str, ...]:
        """The reasons not to trust the error, as sentences of the form "kind: what was seen; what to change"."""
        return tuple(map(str, self.faults))

    @property
    def reliable(self) -> bool:
        """Whether there are no `problems`. This judges the statistics, not the lattice's size or spacing."""
        return not self.faults


class _WithoutArithmetic:
    """Results from the same fields are correlated, so no formula can be applied to their means and errors alone."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "results have no arithmetic, since their errors are correlated. Calculate with `ensemble.obs(name)`, which "
            "keeps the correlations, and call `.gamma_method()` on the outcome for its error. `.mean` is a number"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __pow__ = __rpow__ = __neg__ = __abs__ = __array_ufunc__ = _refuse


@dataclass(frozen=True)
class Estimate(Judged, _WithoutArithmetic):
    """One result: a mean, its error, and the verdict on that error. What cannot be known is None, never NaN.

    It has no arithmetic, since results from the same fields are correlated. Calculate with `Ensemble.obs`.

    Attributes
    ----------
    mean, error
        The error is one standard deviation. For a fit it includes the doubt about the window.
    tau_int
        The integrated autocorrelation time in steps, and the largest among several ensembles.
    faults
        The `problems` as objects, each with its `kind`.
    details
        What only some results have, such as a fit's "fit_range" and "p_value".

    Examples
    --------
    >>> from schwinger.statistics.estimate import Estimate
    >>> result = Estimate(0.2707, 0.0011)
    >>> print(result)
    0.2707(11), reliable
    >>> f"{result:.2f}", result.text, result.problems
    ('0.27', '0.2707(11)', ())
    """

    mean: float | None
    error: float | None = None
    tau_int: float | None = None
    faults: tuple[Problem, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)
    obs: "Obs | None" = field(default=None, repr=False, compare=False)
    notes: tuple[str, ...] = ()
    """What to know about the result's meaning. They do not make it unreliable."""
    is_imaginary: bool = False
    """Whether a symmetry makes the real part vanish, so that the `imaginary` one is the result."""
    series: Series | None = field(default=None, repr=False, compare=False)
    """What it is the mean of, to first order."""
    analysis: Analysis | None = field(default=None, repr=False, compare=False)
    """The Gamma method's findings on that series. `error` may be larger, by a systematic part."""

    @property
    def text(self) -> str:
        """Such as 0.2707(11), or 0.21(1) + 0.34(2)i. A real part that vanishes by symmetry is left out."""
        real = with_error(self.mean, self.error)
        if (part := self.imaginary) is None or part.mean is None:
            return real
        if self.is_imaginary:
            return f"{with_error(part.mean, part.error)}i"
        return f"{real} {'-' if part.mean < 0 else '+'} {with_error(abs(part.mean), part.error)}i"

    def __str__(self) -> str:
        verdict = "reliable" if self.reliable else f"NOT reliable ({'. '.join(self.problems)})"
        return f"{'unknown' if self.mean is None else self.text}, {verdict}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"

    def __format__(self, form: str) -> str:
        """A format for numbers, such as `.3f`, gives the mean. One for text, such as `>12`, gives 0.2707(11), with a
        star if that is not reliable."""
        if not form:
            return str(self)
        if not re.fullmatch(r"(.?[<>^])?\d*s?", form):
            return format(complex(self) if self.imaginary else float(self), form)
        return format(self.text + "*" * (not self.reliable), form)

    def __float__(self) -> float:
        """The mean, or NaN if it is unknown."""
        if self.imaginary:
            raise TypeError("this result has an imaginary part; use complex(), or `.mean` and `.imaginary.mean`")
        return np.nan if self.mean is None else float(self.mean)

    def __complex__(self) -> complex:
        return complex(np.nan if self.mean is None else self.mean, float(self.imaginary or 0))

    def _repr_html_(self) -> str:
        return html_table(COLUMNS, [self.cells], notes=[*self.notes, *self.problems])

    @property
    def cells(self) -> list[str]:
        """Its row of a table with the `COLUMNS`."""
        return [self.text, "-" if self.tau_int is None else f"{self.tau_int:.1f}", "yes" if self.reliable else "NO"]

    @property
    def imaginary(self) -> "Estimate | None":
        """The imaginary part, where θ gives the result one. Both parts share their problems."""
        if "imaginary_mean" not in self.details:
            return None
        mean, error = (cast(float | None, self.details[f"imaginary_{key}"]) for key in ("mean", "error"))
        return Estimate(mean, error, self.tau_int, self.faults)

    def with_faults(self, faults: Iterable[Problem]) -> Self:
        """A copy that has these `faults` as well as its own."""
        return replace(self, faults=one_of_each_kind([*self.faults, *faults]))

    def as_json(self) -> dict[str, object]:
        """A dict of the result, as `measure --json` prints it."""
        summary = {"mean": self.mean, "error": self.error, "tau_int": self.tau_int, "reliable": self.reliable}
        return {**summary, "problems": list(self.problems), **self.details} | (
            {"notes": self.notes} if self.notes else {}
        )

    def scaled(self, factor: float) -> Self:
        """A copy in other units: times a positive `factor`, as is each detail that ends in `_mean` or `_error`.

        Only a mass has an amplitude, which takes the factor to the power of its own dimension.
        """
        amplitude = factor ** cast(int, self.details.get("amplitude_dimension", 1))
        details = {
            key: value * (amplitude if key.startswith("amplitude") else factor)
            if key.endswith(("_mean", "_error")) and isinstance(value, float)
            else value
            for key, value in self.details.items()
        }
        obs = None if self.obs is None else self.obs * factor
        if obs is not None:
            analyse(obs)
        mean, error = (value and factor * value for value in (self.mean, self.error))
        return replace(self, mean=mean, error=error, details=details, obs=obs, series=None, analysis=None)


class Estimates(Judged, _WithoutArithmetic):
    """An array of results, such as a correlator. An index gives one `Estimate`, and a slice a smaller array.

    Attributes
    ----------
    mean, error, tau_int
        Arrays, with NaN for what is unknown.
    coordinates
        Where each entry was measured. They are attributes too: a correlator has `t`, and a potential `r`.

    Examples
    --------
    >>> ensemble = schwinger.load("results/fast")["default"]
    >>> potential = ensemble.estimate("static_potential")[:3]
    >>> potential.r.tolist(), potential.mean.shape
    ([1, 2, 3], (3,))
    """

    def __init__(
        self,
        entries: Sequence[Estimate],
        shape: tuple[int, ...] = (-1,),
        coordinates: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.coordinates = {key: np.reshape(values, shape) for key, values in (coordinates or {}).items()}
        self.entries = np.array(entries, dtype=object).reshape(shape)
        self.mean, self.error, self.tau_int = (
            np.array([getattr(entry, key) for entry in entries], dtype=float).reshape(shape)
            for key in ("mean", "error", "tau_int")
        )
        self.faults = one_of_each_kind(fault for entry in entries for fault in entry.faults)

    def __getattr__(self, key: str) -> np.ndarray:
        if key not in (coordinates := vars(self).get("coordinates", {})):
            raise AttributeError(f"these results have no `{key}`; their coordinates are {list(coordinates)}")
        return coordinates[key]

    def __repr__(self) -> str:
        return text_table(*self._table(), notes=self.problems)

    def _repr_html_(self) -> str:
        return html_table(*self._table(), notes=self.problems)

    def _table(self) -> tuple[list[str], list[list[str]]]:
        rows = []
        for index, entry in np.ndenumerate(self.entries):
            places = [
                f"{values[index]:.6}" if values.dtype.kind == "f" else str(values[index])
                for values in self.coordinates.values()
            ]
            rows.append([*(places or [", ".join(map(str, index))]), *entry.cells])
        return [*(self.coordinates or ["index"]), *COLUMNS], rows

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "Estimate | Estimates":
        found = self.entries[index]
        if not isinstance(found, np.ndarray):
            return found
        return Estimates(list(found.flat), found.shape, {key: each[index] for key, each in self.coordinates.items()})

    def __iter__(self) -> Iterator["Estimate | Estimates"]:
        return map(self.__getitem__, range(len(self)))


class NamedEstimates(dict[str, Estimate]):
    """Results by name, which print as a table."""

    def __repr__(self) -> str:
        return text_table(*self._table(), notes=self._notes())

    def _repr_html_(self) -> str:
        return html_table(*self._table(), notes=self._notes())

    def _table(self) -> tuple[list[str], list[list[str]]]:
        return ["observable", *COLUMNS], [[name, *result.cells] for name, result in self.items()]

    def _notes(self) -> list[str]:
        return [f"{name}: {text}" for name, result in self.items() for text in (*result.notes, *result.problems)]


def mean_of(series: Series) -> Estimate:
    """The weighted mean over all chains, with the Gamma method's error."""
    if not series.used:
        return unknown(Problem(Kind.NO_DATA, "nothing has been measured yet", "run more steps or discard fewer"))
    values, weights = series.pooled(series.values), series.pooled(series.weights)
    if not (np.isfinite(values).all() and np.isfinite(weights).all()):
        raise InputError("the values or their weights are not all finite")
    if not weights.sum():
        return unknown(Problem(Kind.SIGN_PROBLEM, "the weights sum to zero", "raise steps"))
    if (obs := make_obs(series.mean, series.fluctuations(), series.name, series.steps)) is None:
        seen = "one field gives" if len(values) == 1 else f"fewer than {SHORTEST_CHAIN} measurements a chain give"
        problem = Problem(Kind.NO_ERROR, f"{seen} a value without an error", "measure more fields")
        return Estimate(series.mean, faults=(problem,))
    obs.reweighted = any(factor is not None for factor in series.weighting)
    if np.ptp(values) == 0:  # rounding in the mean would otherwise pass for an error
        return Estimate(float(values[0]), faults=(_CONSTANT,), obs=obs, series=series)
    return from_obs(obs, series)


def check_discard(discard: int, lengths: Iterable[int], unit: str) -> None:
    """Refuse a number of steps or fields to drop from the start of each chain, unless it leaves something."""
    if discard < 0:
        raise InputError(f"discard must not be negative, not {discard}")
    if discard and discard >= max(lengths, default=0):
        raise InputError(f"discard: no chain is longer than {discard} {unit}")


def unknown(*faults: Problem) -> Estimate:
    return Estimate(None).with_faults(faults)


def from_obs(obs: "Obs", series: Series | None = None) -> Estimate:
    """The Gamma method's result. `series` is what the Obs is the mean of, if it belongs to one ensemble."""
    analyses = [analysis for analysis in analyse(obs).values() if analysis.error]
    if not analyses:
        return Estimate(float(obs.value), faults=(_CONSTANT,), obs=obs, series=series)
    slowest = max(analyses, key=lambda analysis: analysis.tau_in_steps)
    return Estimate(float(obs.value), float(obs.dvalue), slowest.tau_in_steps, obs=obs, series=series, analysis=slowest)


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
        return Linear(None, gradient, (Problem(Kind.UNDEFINED, "the formula has no value at the measured means"),))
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
    return Linear(
        value, gradient, (Problem(Kind.WEAK_SIGNAL, seen, "raise steps, or use a shorter distance if it has one"),)
    )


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
        is_exact = value is not None and all(parent.error == 0 for parent in parents)
        return Estimate(value, 0.0 if is_exact else None).with_faults(faults)
    combine = load_pyerrors().derived_observable
    obs = combine(lambda _, **__: np.float64(value), [each.obs for each in parents], man_grad=gradient)
    parts = [parent.series for parent in parents if parent.series]
    share_samples = len(parts) == len(parents) and len({(part.name, *map(len, part.values)) for part in parts}) == 1
    return from_obs(obs, first_order(value, gradient, parts) if share_samples else None).with_faults(faults)


def log_ratio(earlier: float, later: float) -> float:
    """An effective mass or potential. It is undefined unless both means are positive."""
    return np.log(earlier) - np.log(later)
