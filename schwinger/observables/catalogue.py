"""Every observable that has a name: how it is measured on a field, or derived from other means."""

import difflib
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from schwinger.ensembles.settings import Settings
from schwinger.errors import InputError
from schwinger.lattice import determinant, propagator, spectrum
from schwinger.observables import loops, polyakov
from schwinger.runfile.keys import canonical
from schwinger.statistics import masses
from schwinger.statistics.estimate import Estimate, derive

EIGENVALUES_AT_ONCE = 8
MAX_EIGENVALUES = 64


class FieldFunction(NamedTuple):
    """What is computed from each saved field. `key` names its cache, so it holds every parameter."""

    key: str | None
    function: Callable[[np.ndarray], Any]


class Measured(NamedTuple):
    """A number on each field: `select` of a history of that name, or of a function of the saved fields.

    `sector_step` bounds how far one unit of charge moves it, for observables that topology dominates.
    """

    source: str | FieldFunction
    select: Callable[[np.ndarray], np.ndarray] = np.asarray
    sector_step: float = 0.0


class Derived(NamedTuple):
    parents: Sequence[Measured]
    combine: Callable[[Sequence[Estimate]], Estimate]


class Family(NamedTuple):
    """Observables that differ in whole-number arguments. The bare name stands for `usual` if it is given."""

    usage: str
    meaning: str
    define: Callable[..., Measured | Derived]
    allowed: Callable[[int, int], Sequence[range]] = lambda time, space: ()
    usual: Callable[[int, int], Iterable[tuple[int, ...]]] = lambda time, space: [()]
    needs_mass: bool = False


def _column(index: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda table: table[:, index]


def _loop_on_saved_fields(settings: Settings, r: int, t: int) -> Measured:
    """Small loops share one table, so that a potential costs one pass over the fields."""
    max_t, max_r = (min(size // 2, 16) for size in settings.lattice)
    if r > max_r or t > max_t:
        return Measured(FieldFunction(f"wilson_loop({r},{t})", partial(loops.wilson_loop, r=r, t=t)))
    table = FieldFunction(f"wilson_loops({max_r},{max_t})", partial(loops.wilson_loops, max_r=max_r, max_t=max_t))
    return Measured(table, lambda values: values[:, r - 1, t - 1])


def _wilson_loop(settings: Settings, r: int, t: int) -> Measured:
    if r == t <= loops.largest_square(settings.lattice):
        return Measured("plaquette" if r == 1 else f"wilson_loop({r},{t})")
    return _loop_on_saved_fields(settings, r, t)


def _log_of_loops(settings: Settings, powers: dict[tuple[int, int], int]) -> Derived:
    """Σ power · ln W(r, t), all on the same fields so that their noise cancels. A loop without area is 1."""
    powers = {size: power for size, power in powers.items() if min(size) > 0}
    parents = [_loop_on_saved_fields(settings, *size) for size in powers]
    return Derived(parents, partial(derive, lambda means: float(np.log(means) @ list(powers.values()))))


def _static_potential(settings: Settings, r: int, t: int | None = None) -> Derived:
    t = min(3, settings.lattice[0] // 2 - 1) if t is None else t
    return _log_of_loops(settings, {(r, t): 1, (r, t + 1): -1})


def _creutz_ratio(settings: Settings, r: int, t: int) -> Derived:
    return _log_of_loops(settings, {(r, t): -1, (r - 1, t - 1): -1, (r - 1, t): 1, (r, t - 1): 1})


def _of_charge(function: Callable[[np.ndarray], np.ndarray]) -> Measured:
    return Measured("charge", function, sector_step=math.inf)


def _with_mass(function: Callable[..., Any], settings: Settings) -> FieldFunction:
    return FieldFunction(f"{function.__name__}({settings.mass!r})", partial(function, mass=settings.mass))


def _condensate(settings: Settings) -> Measured:
    # A unit of charge brings two small eigenvalues, each of which adds at most 1/m to Tr D⁻¹.
    step = 2 / (settings.mass * math.prod(settings.lattice))
    return Measured(_with_mass(propagator.condensate, settings), sector_step=step)


def _pion_correlator(settings: Settings, t: int) -> Measured:
    # m Σ_t C(t) is the condensate, and the small modes' share is spread over all t.
    step = _condensate(settings).sector_step / (settings.mass * settings.lattice[0])
    return Measured(_with_mass(propagator.pion_correlator, settings), _column(t), step)


def _of_pion(settings: Settings, combine: Callable[[Sequence[Estimate]], Estimate]) -> Derived:
    return Derived([_pion_correlator(settings, t) for t in range(settings.lattice[0] // 2 + 1)], combine)


def _pion_mass(settings: Settings, first: int | None = None) -> Derived:
    if settings.lattice[0] < 2 * masses.SHORTEST_FIT:
        raise InputError(f"pion_mass needs at least {2 * masses.SHORTEST_FIT} sites in time")
    return _of_pion(settings, partial(masses.fitted_mass, first=first))


def _dirac_eigenvalue(settings: Settings, k: int) -> Measured:
    count = min(math.ceil(k / EIGENVALUES_AT_ONCE) * EIGENVALUES_AT_ONCE, math.prod(settings.lattice) // 2)
    table = FieldFunction(f"lowest_eigenvalues({count})", partial(spectrum.lowest_eigenvalues, count=count))
    # A unit of charge can close the whole gap of the free spectrum.
    return Measured(table, _column(k - 1), sector_step=math.hypot(*(math.pi / size for size in settings.lattice)))


def _each(values: Iterable[int]) -> list[tuple[int, ...]]:
    return [(value,) for value in values]


def _squares(time: int, space: int) -> list[tuple[int, ...]]:
    return [(side, side) for side in range(1, loops.largest_square((time, space)) + 1)]


_FAMILIES = [
    Family("plaquette", "Mean cosine of the plaquette angle.", lambda _: Measured("plaquette")),
    Family(
        "wilson_loop(r,t)",
        "Mean cosine of the flux through r sites in space by t in time.",
        _wilson_loop,
        lambda time, space: [range(1, space + 1), range(1, time + 1)],
        _squares,
    ),
    Family(
        "static_potential(r[,t])",
        "ln W(r,t)/W(r,t+1). Without t: t = 3, or T/2 - 1 if that is less.",
        _static_potential,
        lambda time, space: [range(1, space + 1), range(time)],
        lambda time, space: _each(range(1, min(8, space // 2) + 1)),
    ),
    Family(
        "creutz_ratio(r,t)",
        "-ln W(r,t) W(r-1,t-1) / W(r-1,t) W(r,t-1), the force between static charges.",
        _creutz_ratio,
        lambda time, space: [range(1, space + 1), range(1, time + 1)],
        _squares,
    ),
    Family(
        "polyakov_loop",
        "Re P, the product of links around time, without the fermions' boundary sign.",
        lambda _: Measured(FieldFunction("polyakov_loop", polyakov.polyakov_loop)),
    ),
    Family(
        "polyakov_correlator(r)",
        "Re P(x+r) P(x)*, with nothing subtracted.",
        lambda _, r: Measured(FieldFunction("polyakov_correlator", polyakov.polyakov_correlator), _column(r)),
        lambda time, space: [range(1, space)],
        lambda time, space: _each(range(1, space // 2 + 1)),
    ),
    Family("charge", "The topological charge Q.", lambda _: _of_charge(np.asarray)),
    Family("charge_squared", "Q².", lambda _: _of_charge(np.square)),
    Family(
        "topological_susceptibility",
        "Q² / V.",
        lambda settings: _of_charge(lambda charge: charge**2 / math.prod(settings.lattice)),
    ),
    Family(
        "charge_histogram(q)",
        "The probability of Q = q.",
        lambda _, q: _of_charge(lambda charge: 1.0 * (charge == q)),
        lambda time, space: [range(-time * space // 2, time * space // 2 + 1)],
    ),
    Family("condensate", "Tr D⁻¹ / V, for one staggered field.", _condensate, needs_mass=True),
    Family(
        "pion_correlator(t)",
        "The Goldstone pion at zero momentum, Σ_x |D⁻¹|², averaged over all sources "
        f"({propagator.SOURCES_ON_LARGE_LATTICES} above {propagator.LARGEST_VOLUME_WITH_ALL_SOURCES} sites).",
        _pion_correlator,
        lambda time, space: [range(time)],
        lambda time, space: _each(range(time)),
        needs_mass=True,
    ),
    Family(
        "pion_effective_mass(t)",
        "The m of A cosh m(T/2 - t) + B (-1)^t through the slices t - 1, t and t + 1.",
        lambda settings, t: _of_pion(settings, partial(masses.effective_mass, t=t)),
        lambda time, space: [range(1, time // 2)],
        lambda time, space: _each(range(1, max(2, time // 2))),
        needs_mass=True,
    ),
    Family(
        "pion_mass[(t)]",
        "The same form fitted from t to T/2, with its range and p-value. Without t, the data choose it.",
        _pion_mass,
        lambda time, space: [range(time // 2 - masses.SHORTEST_FIT + 1)],
        needs_mass=True,
    ),
    Family(
        "dirac_eigenvalue(k)",
        "The k-th lowest λ ≥ 0 among the massless operator's pairs ±iλ.",
        _dirac_eigenvalue,
        lambda time, space: [range(1, min(MAX_EIGENVALUES, time * space // 2) + 1)],
        lambda time, space: _each(range(1, min(EIGENVALUES_AT_ONCE, time * space // 2) + 1)),
    ),
    Family(
        "log_det",
        "log det D, for one staggered field.",
        lambda settings: Measured(_with_mass(determinant.log_det, settings)),
        needs_mass=True,
    ),
]
FAMILIES = {re.split(r"\W", family.usage)[0]: family for family in _FAMILIES}


def _parse(name: str) -> tuple[str, tuple[int, ...]]:
    match = re.fullmatch(r"([^(]*)(?:\(((?:\s*[+-]?[0-9]{1,9}\s*,)*\s*[+-]?[0-9]{1,9}\s*)\))?", name.strip())
    stem = canonical(name.partition("(")[0])
    if stem not in FAMILIES:
        guess = "".join(
            f"did you mean `{FAMILIES[near].usage}`? " for near in difflib.get_close_matches(stem, FAMILIES, 1)
        )
        raise InputError(f"unknown observable `{name:.60}`; {guess}`schwinger measure --list` names them all")
    if not match:
        raise InputError(f"`{name:.60}`: write it as {FAMILIES[stem].usage}, with whole numbers for the letters")
    return stem, tuple(map(int, match[2].split(","))) if match[2] else ()


def _spell(stem: str, arguments: Sequence[int]) -> str:
    return f"{stem}({','.join(map(str, arguments))})" if arguments else stem


def loop_names(settings: Settings) -> list[str]:
    """The loops that every step records."""
    return ["plaquette", *(_spell("wilson_loop", size) for size in _squares(*settings.lattice)[1:])]


def default_names(settings: Settings) -> list[str]:
    return [*loop_names(settings), "charge_squared"]


def expand(names: Iterable[str], settings: Settings, largest_charge: int) -> list[str]:
    """Names in their standard spelling, with each bare family name replaced by the family's usual members."""

    def members(stem: str, arguments: tuple[int, ...]) -> Iterable[tuple[int, ...]]:
        if arguments:
            return [arguments]
        if stem == "charge_histogram":
            return _each(range(-largest_charge, largest_charge + 1))
        return FAMILIES[stem].usual(*settings.lattice)

    spelt = ([_spell(stem, member) for member in members(stem, arguments)] for stem, arguments in map(_parse, names))
    return list(dict.fromkeys(itertools.chain.from_iterable(spelt)))


def define(name: str, settings: Settings) -> Measured | Derived:
    """The one observable of this name, or an error that says which names would do."""
    stem, arguments = _parse(name)
    family = FAMILIES[stem]
    letters = re.findall(r"\b[a-z]\b", family.usage)
    if not len(letters) - family.usage.count("[") <= len(arguments) <= len(letters):
        raise InputError(f"`{name}`: write it as {family.usage}")
    lattice = "x".join(map(str, settings.lattice))
    for letter, value, allowed in zip(letters, arguments, family.allowed(*settings.lattice), strict=False):
        if value not in allowed:
            limits = f"{letter} runs from {allowed[0]} to {allowed[-1]}" if allowed else "there are too few time slices"
            raise InputError(f"`{name}`: on a {lattice} lattice {limits}")
    if family.needs_mass and settings.mass == 0:
        raise InputError(f"`{name}` needs a quark mass, and this quenched ensemble was given no `mass`")
    return family.define(settings, *arguments)
