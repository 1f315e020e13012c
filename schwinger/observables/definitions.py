"""How each observable of the catalogue is measured on a field, or derived from other means."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice import determinant, propagator, spectrum
from schwinger.lattice.action import Action
from schwinger.observables import loops, polyakov
from schwinger.observables.catalogue import Extent, Name
from schwinger.statistics import masses
from schwinger.statistics.estimate import Estimate, derive

EIGENVALUES_AT_ONCE = 8


class FieldFunction(NamedTuple):
    """What is computed from each saved field. `key` names its cache, and with None it has none."""

    function: Callable[[np.ndarray], ArrayLike]
    key: str | None = None


class Measured(NamedTuple):
    """A number on each field: `select` of a recorded history of that name, or of a function of the saved fields.

    `sector_step` bounds how far one unit of charge moves it, for observables that topology dominates.
    """

    source: str | FieldFunction
    select: Callable[[np.ndarray], np.ndarray] = np.asarray
    sector_step: float = 0.0


class Derived(NamedTuple):
    parents: Sequence[Measured]
    combine: Callable[[Sequence[Estimate]], Estimate]


def _on_fields(function: Callable[..., ArrayLike], **parameters: object) -> FieldFunction:
    """The key holds the function and all its parameters, of which the operator is one."""
    return FieldFunction(partial(function, **parameters), f"{function.__module__}.{function.__name__}({parameters})")


@cache
def _column(index: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda table: table[:, index]


def _loop_on_saved_fields(action: Action, r: int, t: int) -> Measured:
    """Small loops share one table, so that a potential costs one pass over the fields."""
    max_t, max_r = (min(size // 2, 16) for size in action.shape)
    if r > max_r or t > max_t:
        return Measured(_on_fields(loops.wilson_loop, r=r, t=t))
    return Measured(_on_fields(loops.wilson_loops, max_r=max_r, max_t=max_t), lambda values: values[:, r - 1, t - 1])


def _wilson_loop(action: Action, r: int = 1, t: int = 1) -> Measured:
    if r == t <= loops.largest_square(action.shape):
        return Measured(loop_names(action.shape)[r - 1])
    return _loop_on_saved_fields(action, r, t)


def _log_of_loops(action: Action, powers: dict[tuple[int, int], int]) -> Derived:
    """Σ power · ln W(r, t), all on the same fields so that their noise cancels. A loop without area is 1."""
    powers = {size: power for size, power in powers.items() if min(size) > 0}
    parents = [_loop_on_saved_fields(action, *size) for size in powers]
    return Derived(parents, lambda each: derive(lambda *means: float(np.log(means) @ [*powers.values()]), *each))


def _static_potential(action: Action, r: int, t: int | None = None) -> Derived:
    t = min(3, action.shape[0] // 2 - 1) if t is None else t
    return _log_of_loops(action, {(r, t): 1, (r, t + 1): -1})


def _creutz_ratio(action: Action, r: int, t: int) -> Derived:
    return _log_of_loops(action, {(r, t): -1, (r - 1, t - 1): -1, (r - 1, t): 1, (r, t - 1): 1})


def _of_charge(function: Callable[[np.ndarray], np.ndarray]) -> Measured:
    return Measured("charge", function, sector_step=math.inf)


def _mass(action: Action) -> float:
    if not (mass := action.fermions[0].dirac.mass):
        raise InputError("fermion observables need a quark mass, and this quenched ensemble was given no `mass`")
    return mass


def _condensate(action: Action) -> Measured:
    # A unit of charge brings two small eigenvalues, each of which adds at most 1/m to Tr D⁻¹.
    step = 2 / (_mass(action) * action.volume)
    return Measured(_on_fields(propagator.condensate, mass=_mass(action)), sector_step=step)


def _pion_correlator(action: Action, t: int) -> Measured:
    # m Σ_t C(t) is the condensate, and the small modes' share is spread over all t.
    step = _condensate(action).sector_step / (_mass(action) * action.shape[0])
    return Measured(_on_fields(propagator.pion_correlator, mass=_mass(action)), _column(t), step)


def _of_pion(action: Action, combine: Callable[[Sequence[Estimate]], Estimate]) -> Derived:
    return Derived([_pion_correlator(action, t) for t in range(action.shape[0] // 2 + 1)], combine)


def _pion_mass(action: Action, first: int | None = None) -> Derived:
    if action.shape[0] < 2 * masses.SHORTEST_FIT:
        raise InputError(f"pion_mass needs at least {2 * masses.SHORTEST_FIT} sites in time")
    return _of_pion(action, partial(masses.fitted_mass, first=first))


def _dirac_eigenvalue(action: Action, k: int) -> Measured:
    count = min(math.ceil(k / EIGENVALUES_AT_ONCE) * EIGENVALUES_AT_ONCE, action.volume // 2)
    # A unit of charge can close the whole gap of the free spectrum.
    gap = math.hypot(*(math.pi / size for size in action.shape))
    return Measured(_on_fields(spectrum.lowest_eigenvalues, count=count), _column(k - 1), gap)


_DEFINITIONS: dict[str, Callable[..., Measured | Derived]] = {
    "plaquette": _wilson_loop,
    "wilson_loop": _wilson_loop,
    "static_potential": _static_potential,
    "creutz_ratio": _creutz_ratio,
    "polyakov_loop": lambda _: Measured(_on_fields(polyakov.polyakov_loop)),
    "polyakov_correlator": lambda _, r: Measured(_on_fields(polyakov.polyakov_correlator), _column(r)),
    "charge": lambda _: _of_charge(np.asarray),
    "charge_squared": lambda _: _of_charge(np.square),
    "topological_susceptibility": lambda action: _of_charge(lambda charge: charge**2 / action.volume),
    "charge_histogram": lambda _, q: _of_charge(lambda charge: 1.0 * (charge == q)),
    "condensate": _condensate,
    "pion_correlator": _pion_correlator,
    "pion_effective_mass": lambda action, t: _of_pion(action, partial(masses.effective_mass, t=t)),
    "pion_mass": _pion_mass,
    "dirac_eigenvalue": _dirac_eigenvalue,
    "log_det": lambda action: Measured(_on_fields(determinant.log_det, mass=_mass(action))),
}


def loop_names(shape: tuple[int, int]) -> list[str]:
    """The loops that every step records."""
    return ["plaquette", *(f"wilson_loop({side},{side})" for side in range(2, loops.largest_square(shape) + 1))]


def extent(shape: tuple[int, int], largest_charge: int = 0) -> Extent:
    return Extent(*shape, loops.largest_square(shape), largest_charge)


def define(name: Name, action: Action) -> Measured | Derived:
    """The action's fermions are the ones to measure with."""
    name.check(extent(action.shape))
    return _DEFINITIONS[name.family.name](action, *name.arguments)
