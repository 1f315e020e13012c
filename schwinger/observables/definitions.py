"""How each observable of the catalogue is measured on a field, or derived from other means."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice import propagator, spectrum
from schwinger.lattice.action import Action
from schwinger.lattice.gauge import as_links, plaquette_angles
from schwinger.lattice.operator import Dirac
from schwinger.observables import loops, polyakov
from schwinger.observables.catalogue import SHORTEST_FIT, Extent, Name
from schwinger.observables.recorded import flux_correlator, loop_names
from schwinger.statistics import masses
from schwinger.statistics.estimate import Estimate, derive, weak_denominator
from schwinger.statistics.flux_fit import boson_mass

EIGENVALUES_AT_ONCE = 8
NO_PION = "with fewer than two flavours in the sea, this pion is not a particle of the theory"


class Context(NamedTuple):
    """What a definition may depend on."""

    action: Action
    """The one that the means are taken under."""
    operators: Sequence[Dirac]
    """Those that measure. Results are averaged over the two of split masses."""
    theta: float = 0.0
    recorded: Container[str] = ()
    """The columns that the chains have at every step."""
    has_errors: bool = False
    """Whether there are enough fields for an error, which then takes in the noise of stochastic sources."""


class FieldFunction(NamedTuple):
    """What is computed from each saved field. `key` names its cache, and with None it has none."""

    function: Callable[[np.ndarray], ArrayLike]
    key: str | None = None
    is_ours: bool = True
    """Whether it runs only this package's code. A key cannot tell when other code changes, so that stays off disk."""
    is_dense: bool = False
    """Whether it needs a dense operator's eigenvectors."""
    has_propagator: bool = False
    """Whether it inverts D, and so is large on a field with a near-zero mode."""


class Measured(NamedTuple):
    """A number on each field: `select` of a recorded history of that name, or of a function of the saved fields."""

    source: str | FieldFunction
    select: Callable[[np.ndarray], np.ndarray] = np.asarray
    sector_step: float = 0.0
    """A bound on how far one unit of charge moves it, for observables that topology dominates."""
    without: frozenset[str] = frozenset()
    """The factors of the weight that its mean leaves out."""
    is_odd: bool = False
    """Whether it changes under Q → -Q, and so has an imaginary part at θ ≠ 0."""
    notes: tuple[str, ...] = ()
    counts_sectors: bool = False
    """Whether its mean can rest on how often each sector is visited, which rejected offers also tell."""


class Derived(NamedTuple):
    """A function of means over the same steps. Without parents it is known exactly."""

    parents: Sequence[Measured]
    combine: Callable[[Sequence[Estimate]], Estimate]
    notes: tuple[str, ...] = ()
    relative_sector_step: float = 0.0
    """As `sector_step`, in units of the result."""


def _on_fields(function: Callable[..., ArrayLike], **parameters: object) -> FieldFunction:
    return FieldFunction(partial(function, **parameters), f"{function.__module__}.{function.__name__}({parameters})")


def _with_operators(function: Callable[..., ArrayLike], operators: Sequence[Dirac], **more: object) -> FieldFunction:
    """A row for each field, with the function's values for one operator after the other."""
    is_ours = all(dirac.is_built_in for dirac in operators)
    key = f"{function.__module__}.{function.__name__}({list(operators)}, {more})"
    each = partial(_each, partial(function, **more), operators)
    return FieldFunction(each, key, is_ours, operators[0].is_dense, function.__module__ == propagator.__name__)


def _each(function: Callable[..., ArrayLike], operators: Sequence[Dirac], links: np.ndarray) -> np.ndarray:
    return np.ravel([function(links, dirac) for dirac in operators])


@cache
def _column(index: int, operators: int = 1) -> Callable[[np.ndarray], np.ndarray]:
    """Averaged over the operators."""
    return lambda table: table.reshape(len(table), operators, -1)[:, :, index].mean(axis=1)


def _function_of(function: Callable[..., float], *parents: Measured) -> Derived:
    return Derived(parents, lambda results: derive(function, *results))


def _exactly(value: float, *notes: str) -> Derived:
    return Derived((), lambda _: Estimate(value, 0.0), notes)


# Gauge fields


def _loop_on_saved_fields(context: Context, r: int, t: int) -> Measured:
    """Small loops share one table, so that a potential costs one pass over the fields."""
    max_t, max_r = (min(size // 2, 16) for size in context.action.shape)
    if r > max_r or t > max_t:
        return Measured(_on_fields(loops.wilson_loop, r=r, t=t))
    return Measured(_on_fields(loops.wilson_loops, max_r=max_r, max_t=max_t), _column((r - 1) * max_t + t - 1))


def _wilson_loop(context: Context, r: int = 1, t: int = 1) -> Measured:
    if r == t <= loops.largest_square(context.action.shape):
        return Measured(loop_names(context.action.shape)[r - 1])
    return _loop_on_saved_fields(context, r, t)


def _log_of_loops(context: Context, powers: dict[tuple[int, int], int]) -> Derived:
    """Σ power · ln W(r, t), all on the same fields so that their noise cancels. A loop without area is 1."""
    powers = {size: power for size, power in powers.items() if min(size) > 0}
    parents = (_loop_on_saved_fields(context, *size) for size in powers)
    return _function_of(lambda *means: float(np.log(means) @ [*powers.values()]), *parents)


def _static_potential(context: Context, r: int, t: int | None = None) -> Derived:
    t = min(3, context.action.shape[0] // 2 - 1) if t is None else t
    return _log_of_loops(context, {(r, t): 1, (r, t + 1): -1})


def _creutz_ratio(context: Context, r: int, t: int) -> Derived:
    return _log_of_loops(context, {(r, t): -1, (r - 1, t - 1): -1, (r - 1, t): 1, (r, t - 1): 1})


def _flux_correlator(context: Context, t: int) -> Measured:
    time = context.action.shape[0]
    t, step = min(t, time - t), 4 * np.pi**2 / (context.action.volume * time)  # Σ_t C(t) = 4π² Q² / V
    if (column := f"flux_correlator({t})") in context.recorded:
        return Measured(column, sector_step=step)
    return Measured(_on_fields(_flux_correlator_of), _column(t), step)


def _flux_correlator_of(links: np.ndarray) -> np.ndarray:
    return flux_correlator(plaquette_angles(as_links(links)))


def _half(correlator: Callable[[Context, int], Measured], context: Context) -> list[Measured]:
    return [correlator(context, t) for t in range(context.action.shape[0] // 2 + 1)]


def _check_window(context: Context, first: int, last: int | None, span: int) -> None:
    if (context.action.shape[0] // 2 if last is None else last) - first < span:
        need = f"{2 * (first + span)} sites in time" if last is None else f"its ends {span} slices apart"
        raise InputError(f"the fit of this mass needs at least {need}")


def _boson_mass(context: Context, first: int | None = None, last: int | None = None) -> Derived:
    _check_window(context, first or 1, last, SHORTEST_FIT - 1)
    fit, step = partial(boson_mass, first=first, last=last), 2 * np.pi**2 * context.action.beta / context.action.volume
    return Derived(_half(_flux_correlator, context), fit, relative_sector_step=step)


# Topology


def _of_charge(function: Callable[[np.ndarray], np.ndarray], is_odd: bool = False) -> Measured:
    return Measured("charge", function, math.inf, is_odd=is_odd, counts_sectors=True)


def _at_theta_zero(function: Callable[[np.ndarray], np.ndarray]) -> Measured:
    return _of_charge(function)._replace(without=frozenset({"theta"}))


def _charge_cumulant(context: Context, order: int) -> Derived:
    """From the moments <Q^n exp(iθQ)>, of which the odd ones are imaginary, and zero at θ = 0."""
    theta, orders = context.theta, range(order + 1) if context.theta else range(2, order + 1, 2)

    def moment(n: int) -> Measured:
        return _at_theta_zero(lambda charge: (1.0 * charge) ** n * (np.sin if n % 2 else np.cos)(theta * charge))

    def cumulant(*means: float) -> float:
        moments = np.eye(order + 1, dtype=complex)[0]
        moments[orders] = [mean * (1j if n % 2 else 1) for n, mean in zip(orders, means, strict=True)]
        moments, cumulants = moments / moments[0], [0j]
        for n in range(1, order + 1):
            lower = sum(math.comb(n - 1, k - 1) * cumulants[k] * moments[n - k] for k in range(1, n))
            cumulants.append(moments[n] - lower)
        return cumulants[order].real

    return Derived([*map(moment, orders)], partial(_over_phase, cumulant) if theta else lambda r: derive(cumulant, *r))


def _vacuum_energy(context: Context) -> Derived:
    if not context.theta:
        return _exactly(0.0, "E(θ) - E(0) is 0 here; --at theta=… gives it at other angles")
    phase = _at_theta_zero(lambda charge: np.cos(context.theta * charge))
    return Derived([phase], partial(_over_phase, lambda mean: -np.log(mean) / context.action.volume))


def _over_phase(function: Callable[..., float], parents: Sequence[Estimate]) -> Estimate:
    """The first parent is <cos θQ>."""
    return derive(function, *parents).with_faults(weak_denominator(parents[0]))


# Fermions


def _massive(context: Context) -> Sequence[Dirac]:
    if not all(dirac.topological_eigenvalue for dirac in context.operators):
        raise InputError("fermion observables need a quark mass, and none was given; add --valence mass=…")
    return context.operators


def _log_det_and_sign(links: np.ndarray, dirac: Dirac) -> tuple[float, int]:
    factor = dirac.factor(as_links(links))
    return factor.log_det, factor.sign


def determinant_of(*operators: Dirac) -> FieldFunction:
    """log |det D| and the sign of det D, for each operator."""
    return _with_operators(_log_det_and_sign, operators)


def _determinant_sign(context: Context) -> Measured | Derived:
    if not any(dirac.may_be_negative for dirac in context.operators):
        return _exactly(1.0, "this operator's determinant is never negative")
    without = frozenset({"sign"} if context.action.has_sign else ())
    if "sign" in context.recorded:
        return Measured("sign", without=without)
    return Measured(determinant_of(*context.operators), lambda table: table[:, 1::2].prod(axis=1), without=without)


def _condensate(context: Context) -> Measured:
    # A unit of charge brings a small eigenvalue λ for each flavour, which adds at most 1/λ to Tr S.
    lightest = _massive(context)[0]
    step = lightest.flavours / (lightest.topological_eigenvalue * context.action.volume)
    source = _with_operators(propagator.condensate, context.operators)
    return Measured(source, _column(0, len(context.operators)), step, counts_sectors=True)


def _subtracted_condensate(context: Context) -> Measured:
    whole, flavours = _condensate(context), context.operators[0].flavours
    free = np.mean([dirac.free_condensate() for dirac in context.operators])
    return whole._replace(
        select=lambda table: (whole.select(table) - free) / flavours, sector_step=whole.sector_step / flavours
    )


def _pion_correlator(context: Context, t: int) -> Measured:
    # m Σ_t C(t) is the condensate, and the small modes' share is spread over all t.
    step = _condensate(context).sector_step / (context.operators[0].topological_eigenvalue * context.action.shape[0])
    correlators = propagator.wall_correlators if context.has_errors else propagator.point_correlators
    source = _with_operators(correlators, context.operators)
    notes = (NO_PION,) if context.action.flavours < 2 else ()
    return Measured(source, _column(t, len(context.operators)), step, notes=notes)


def _of_pion(context: Context, fit: Callable[..., Estimate], **slices: int | None) -> Derived:
    return Derived(_half(_pion_correlator, context), partial(fit, **slices))


def _pion_mass(context: Context, first: int | None = None, last: int | None = None) -> Derived:
    _check_window(context, first or 0, last, SHORTEST_FIT)
    return _of_pion(context, masses.fitted_mass, first=first, last=last)


def _pcac_mass(context: Context, t: int | None = None) -> Derived:
    if not context.operators[0].has_pcac_mass:
        raise InputError("pcac_mass is defined for Wilson fermions; --valence operator=wilson measures with them")
    time, count = context.action.shape[0], len(context.operators)
    # A(0) has a contact term, so the mean starts at t = 2 if the lattice allows.
    times = range(min(max(2, math.ceil(time / 4)), time // 2), time // 2 + 1) if t is None else [t]
    pions = [_pion_correlator(context, each) for each in times]

    def derivative(at: int) -> Measured:
        earlier, later = (_column(time + each % time, count) for each in (at - 1, at + 1))
        return Measured(pions[0].source, lambda table: (earlier(table) - later(table)) / 4)

    def combine(results: Sequence[Estimate]) -> Estimate:
        mass = derive(lambda *means: float(np.divide(*np.reshape(means, (2, -1))).mean()), *results)
        return replace(mass, details={"fit_range": [times[0], times[-1]]} if t is None else {})

    return Derived([*map(derivative, times), *pions], combine)


def _lowest_eigenvalues(links: np.ndarray, dirac: Dirac, count: int) -> np.ndarray:
    return spectrum.lowest_eigenvalues(links, count, dirac)


def _dirac_eigenvalue(context: Context, k: int) -> Measured:
    """Of the lighter operator, if the masses are split."""
    count = min(math.ceil(k / EIGENVALUES_AT_ONCE) * EIGENVALUES_AT_ONCE, context.action.volume // 2)
    source = _with_operators(_lowest_eigenvalues, context.operators[:1], count=count)
    return Measured(source, _column(k - 1), context.action.free_gap)  # a unit of charge can close the whole gap


def _index(context: Context) -> Measured:
    if not context.operators[0].has_index:
        raise InputError("index is defined for overlap fermions; --valence operator=overlap measures with them")
    return Measured(_with_operators(spectrum.index, context.operators[:1]), _column(0), math.inf, is_odd=True)


_DEFINITIONS: dict[str, Callable[..., Measured | Derived]] = {
    "plaquette": _wilson_loop,
    "wilson_loop": _wilson_loop,
    "static_potential": _static_potential,
    "creutz_ratio": _creutz_ratio,
    "polyakov_loop": lambda _: Measured(_on_fields(polyakov.polyakov_loop)),
    "polyakov_correlator": lambda _, r: Measured(_on_fields(polyakov.polyakov_correlator), _column(r)),
    "charge": lambda _: _of_charge(np.asarray, is_odd=True),
    "charge_squared": lambda _: _of_charge(np.square),
    "topological_susceptibility": lambda context: _of_charge(lambda charge: charge**2 / context.action.volume),
    "charge_histogram": lambda _, q: _of_charge(lambda charge: 1.0 * (charge == q), is_odd=q != 0),
    "charge_cumulant": _charge_cumulant,
    "vacuum_energy": _vacuum_energy,
    "flux_correlator": _flux_correlator,
    "boson_mass": _boson_mass,
    "condensate": _condensate,
    "subtracted_condensate": _subtracted_condensate,
    "pion_correlator": _pion_correlator,
    "pion_effective_mass": lambda context, t: _of_pion(context, masses.effective_mass, t=t),
    "pion_mass": _pion_mass,
    "pcac_mass": _pcac_mass,
    "dirac_eigenvalue": _dirac_eigenvalue,
    "index": _index,
    "log_det": lambda context: Measured(determinant_of(*_massive(context)), _column(0, len(context.operators))),
    "determinant_sign": _determinant_sign,
}


def extent(shape: tuple[int, int], largest_charge: int = 0) -> Extent:
    return Extent(*shape, loops.largest_square(shape), largest_charge)


def define(name: Name, context: Context) -> Measured | Derived:
    name.check(extent(context.action.shape))
    return _DEFINITIONS[name.family.name](context, *name.arguments)
