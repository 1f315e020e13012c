"""Every observable that has a name, with its arguments. `definitions` says how each is measured.

This module imports nothing heavy, so that `measure --list` answers at once.
"""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from schwinger.errors import InputError
from schwinger.observables.other_names import advice

MAX_EIGENVALUES = 64
SHORTEST_FIT = 3  # last - first of a pion fit; the boson fit takes one less


class Extent(NamedTuple):
    """What limits the arguments on one ensemble."""

    time: int
    space: int
    square: int  # the side of the largest square loop that is measured by default
    charge: int = 0  # the largest |Q| that was seen


class Option(StrEnum):
    """What changes only some families. Each value is the option of `measure` that asks for it."""

    MOMENTUM = "--momentum"
    AXIS = "--axis"
    PROBE_CHARGE = "--probe-charge"
    FLOW = "--flow"


class Argument(NamedTuple):
    letter: str
    allowed: Callable[[Extent], range]
    optional: bool = False


class Family(NamedTuple):
    """Observables that differ in whole-number arguments. In the `usual` ones, all required arguments are equal."""

    name: str
    meaning: str
    arguments: tuple[Argument, ...] = ()
    usual: Callable[[Extent], range] | None = None  # by default, all that are allowed
    dimension: int = 0  # in mass, which is the power of g that it is measured in
    options: tuple[Option, ...] = ()  # those that act on it

    @property
    def required(self) -> int:
        return sum(not argument.optional for argument in self.arguments)

    @property
    def is_by_time_slice(self) -> bool:
        """Whether it is a correlator, with a value for every slice."""
        return self.name.endswith("_correlator") and self.arguments == (_SLICE,)

    @property
    def usage(self) -> str:
        letters = [argument.letter for argument in self.arguments]
        first = self.required or 1
        inside = ",".join(letters[:first]) + "".join(f"[,{letter}]" for letter in letters[first:])
        if self.required:
            return f"{self.name}({inside})"
        return f"{self.name}[({inside})]" if letters else self.name


class Name(NamedTuple):
    """One observable, or without its required arguments the usual members of a family."""

    family: Family
    arguments: tuple[int, ...] = ()

    def __str__(self) -> str:
        return self.family.name + (f"({','.join(map(str, self.arguments))})" if self.arguments else "")

    @property
    def is_family(self) -> bool:
        return bool(self.family.required) and not self.arguments

    @property
    def is_a_mass(self) -> bool:
        """Whether it is the fitted mass of a particle."""
        return self.family.name.removesuffix("_mass") in ("boson", "pion", *_MESONS)

    def members(self, extent: Extent) -> list["Name"]:
        if not self.is_family:
            return [self]
        usual = (self.family.usual or self.family.arguments[0].allowed)(extent) or [1]  # which `check` then refuses
        return [Name(self.family, (value,) * self.family.required) for value in usual]

    def check(self, extent: Extent) -> None:
        """Refuse arguments that do not suit the lattice, and say which would."""
        if not self.family.required <= len(self.arguments) <= len(self.family.arguments):
            raise InputError(f"`{self}`: write it as {self.family.usage}")
        for value, argument in zip(self.arguments, self.family.arguments, strict=False):
            if value not in (allowed := argument.allowed(extent)):
                limits = f"{argument.letter} runs from {allowed[0]} to {allowed[-1]}" if allowed else "T is too small"
                limits += f" in steps of {allowed.step}" if allowed.step > 1 else ""
                raise InputError(f"`{self}`: on a {extent.time}x{extent.space} lattice {limits}")


_WIDTH = Argument("r", lambda n: range(1, n.space + 1))
_HEIGHT = Argument("t", lambda n: range(1, n.time + 1))
_SLICE = Argument("t", lambda n: range(n.time))
_LAST = Argument("last", lambda n: range(SHORTEST_FIT, n.time // 2 + 1), optional=True)


def _squares(extent: Extent) -> range:
    return range(1, extent.square + 1)


def _meson(name: str, meaning: str) -> list[Family]:
    first, last = Argument("first", lambda n: range(1, n.time // 2 - 1), optional=True), _LAST
    return [
        Family(f"{name}_correlator", meaning, (_SLICE,), lambda n: range(n.time // 2 + 1), 1, _OF_CORRELATORS),
        Family(
            f"{name}_effective_mass",
            "As for the pion.",
            (Argument("t", lambda n: range(2, n.time // 2)),),
            dimension=1,
            options=_OF_CORRELATORS,
        ),
        Family(f"{name}_mass", "A fit to its lowest state.", (first, last), dimension=1, options=_OF_CORRELATORS),
    ]


_OF_CORRELATORS, _OF_LOOPS = (Option.MOMENTUM, Option.AXIS), (Option.PROBE_CHARGE, Option.FLOW)
_MESONS = {
    "eta": "The pseudoscalar singlet, with its quark loops. With one flavour it is the vector boson.",
    "sigma": "The scalar singlet, with its quark loops and less the vacuum. With one flavour it is the scalar boson.",
    "a0": "The charged scalar.",
    "current": "The charged current along x, which creates pions.",
    "neutral_pion": "The pseudoscalar of u less that of d, with its quark loops.",
}
_OPTIONS = {
    **dict.fromkeys(("plaquette", "wilson_loop", "static_potential", "creutz_ratio"), _OF_LOOPS),
    **dict.fromkeys(("polyakov_loop", "polyakov_correlator", "topological_susceptibility"), (Option.FLOW,)),
    **dict.fromkeys(("charge", "charge_squared", "charge_histogram", "charge_cumulant"), (Option.FLOW,)),
    **dict.fromkeys(("flux_correlator", "boson_mass"), (*_OF_CORRELATORS, Option.FLOW)),
    **dict.fromkeys(("pion_correlator", "pion_effective_mass", "pion_mass"), _OF_CORRELATORS),
    **dict.fromkeys(("pcac_mass", "decay_constant"), (Option.AXIS,)),
}

_FAMILIES = [
    Family("plaquette", "Mean cosine of the plaquette angle."),
    Family(
        "wilson_loop", "Mean cosine of the flux through r sites in space by t in time.", (_WIDTH, _HEIGHT), _squares
    ),
    Family(
        "static_potential",
        "ln W(r,t)/W(r,t+1). Without t, a fit to its plateau.",
        (_WIDTH, _SLICE._replace(optional=True)),
        lambda n: range(1, min(8, n.space // 2) + 1),
        dimension=1,
    ),
    Family(
        "creutz_ratio",
        "-ln W(r,t) W(r-1,t-1) / W(r-1,t) W(r,t-1), the force between static charges.",
        (_WIDTH, _HEIGHT),
        _squares,
        dimension=2,
    ),
    Family("polyakov_loop", "Re P, the product of links around time, without the fermions' boundary sign."),
    Family(
        "polyakov_correlator",
        "Re P(x+r) P(x)*, with nothing subtracted.",
        (Argument("r", lambda n: range(1, n.space)),),
        lambda n: range(1, n.space // 2 + 1),
    ),
    Family("charge", "The topological charge Q."),
    Family("charge_squared", "Q²."),
    Family("topological_susceptibility", "Q² / V.", dimension=2),
    Family(
        "charge_histogram",
        "The probability of Q = q.",
        (Argument("q", lambda n: range(-n.time * n.space // 2, n.time * n.space // 2 + 1)),),
        lambda n: range(-n.charge, n.charge + 1),
    ),
    Family(
        "charge_cumulant",
        "The n-th cumulant of Q. At theta = 0 the fourth is <Q⁴> - 3 <Q²>².",
        (Argument("n", lambda _: range(2, 7, 2)),),
        lambda _: range(2, 5, 2),
    ),
    Family("vacuum_energy", "E(θ) - E(0) = -ln <cos θQ> / V, with --at theta.", dimension=2),
    Family("electric_field", "2π Im <Q> / V, with --at theta.", dimension=2),
    Family(
        "flux_correlator",
        "F(t) F(0) / L, where F(t) is the sum of the plaquette angles on a time slice.",
        (_SLICE,),
        lambda n: range(n.time // 2 + 1),
        dimension=3,
    ),
    Family(
        "boson_mass",
        "The M of -A cosh M(T/2 - t), fitted to the flux correlator.",
        (Argument("first", lambda n: range(1, n.time // 2 - 1), optional=True), _LAST),
        dimension=1,
    ),
    Family("condensate", "Re Tr S / V with the quark propagator S, for one operator.", dimension=1),
    Family(
        "subtracted_condensate",
        "The condensate of one continuum flavour, less its free value in infinite volume.",
        dimension=1,
    ),
    Family(
        "pion_correlator",
        "The charged pion at zero momentum, Σ_x Re S_u S_d†, averaged over sources.",
        (_SLICE,),
        dimension=1,
    ),
    Family(
        "pion_effective_mass",
        "The m of A cosh m(T/2 - t) + B (-1)^t through the slices t - 1, t and t + 1.",
        (Argument("t", lambda n: range(1, n.time // 2)),),
        dimension=1,
    ),
    Family(
        "pion_mass",
        "The same form fitted from slice to slice, with its p-value. Without slices, the data choose both.",
        (Argument("first", lambda n: range(n.time // 2 - SHORTEST_FIT + 1), optional=True), _LAST),
        dimension=1,
    ),
    Family("decay_constant", "The pion's m √(2Z) / M², from the fit of its mass."),
    *(family for name, meaning in _MESONS.items() for family in _meson(name, meaning)),
    Family(
        "pcac_mass",
        "[A(t-1) - A(t+1)] / 4 C(t), for Wilson fermions. Without t, its mean from T/4 to T/2.",
        (Argument("t", lambda n: range(1, n.time), optional=True),),
        dimension=1,
    ),
    Family(
        "dirac_eigenvalue",
        "The k-th lowest |λ|: of the massless staggered or overlap operator, or of γ5 D for Wilson fermions.",
        (Argument("k", lambda n: range(1, min(MAX_EIGENVALUES, n.time * n.space // 2) + 1)),),
        lambda n: range(1, min(8, n.time * n.space // 2) + 1),
        dimension=1,
    ),
    Family("index", "The overlap operator's index, which is Q on smooth fields."),
    Family("log_det", "log |det D|, for one operator."),
    Family("log_partition_function", "log Z, where Z = ∫ Π (dθ / 2π) exp(-S) over the link angles."),
    Family("determinant_sign", "The sign of det D, as its mean under |det D|."),
]
FAMILIES = {family.name: family._replace(options=_OPTIONS.get(family.name, family.options)) for family in _FAMILIES}


def parse(text: str) -> Name:
    """A name as users type it, in any letter case and with hyphens or spaces between its words."""
    stem, bracket, rest = text.strip().partition("(")
    stem = re.sub(r"[-\s]+", "_", stem.strip().lower())
    if stem not in FAMILIES:
        guess = f"{advice(stem, {name: family.usage for name, family in FAMILIES.items()})} ".lstrip()
        raise InputError(f"unknown observable `{text:.60}`; {guess}`schwinger measure --list` names them all")
    if bracket and not re.fullmatch(r"(\s*[+-]?[0-9]{1,9}\s*,)*\s*[+-]?[0-9]{1,9}\s*\)", rest):
        raise InputError(f"`{text:.60}`: write it as {FAMILIES[stem].usage}, with whole numbers for the letters")
    return Name(FAMILIES[stem], tuple(map(int, rest[:-1].split(","))) if bracket else ())
