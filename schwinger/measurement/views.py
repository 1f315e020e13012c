"""How an ensemble is measured: at which point of the theory, with which operator, and in which units."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypedDict, TypeVar

from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.lattice.operator import Dirac
from schwinger.model.physics import COUNT_KEYS
from schwinger.model.settings import Settings
from schwinger.observables.definitions import Options
from schwinger.runfile.keys import canonical, dotted, number, whole_number
from schwinger.store.reading import StoredEnsemble

UNITS = ("lattice", "g")
AXES = ("t", "x")
MOST_POINTS = 200
LONGEST_FLOW = 1000.0
LARGEST_PROBE_CHARGE = 100.0
OPERATORS = {key.partition("_")[0]: key for key in COUNT_KEYS}

Keys = Mapping[str, object]
Number = TypeVar("Number", int, float)


class Choices(TypedDict, total=False):
    """The options of `measure` that have these names. What is left out, or None, stays as it is."""

    momentum: int | None
    axis: str | None
    sector: int | None
    probe_charge: float | None
    flow: float | None


class Point(NamedTuple):
    """A view, worked out for one ensemble."""

    settings: Settings
    """Of the action that the weights lead to."""
    theta: float
    operators: tuple[Dirac, ...]
    """To measure with. There are two if the masses are split."""
    unit: float
    """A result of mass dimension d is divided by this to the power d."""
    is_even: bool
    """Whether Q and -Q weigh the same, apart from θ."""
    sectors: tuple[int, ...] = ()
    """The values of |Q| that the means are restricted to, if they are."""


class ActionTraits(NamedTuple):
    """What reweighting assumes of the fermions' action. Only a plug-in action can differ from the defaults."""

    reads_beta: bool = False
    is_even: bool = True


def plugin_traits(stored: StoredEnsemble, settings: Settings) -> ActionTraits:
    """As the chains found them. If none has looked, nothing may be assumed."""
    if not settings.fermion_action:
        return ActionTraits()
    found = (ActionTraits(**chain.notes["plugin_action"]) for chain in stored.chains if "plugin_action" in chain.notes)
    return next(found, ActionTraits(reads_beta=True, is_even=False))


def weight_action(settings: Settings) -> Action:
    """The part of the fields' weight that can be evaluated here. Beside a plug-in action the fermions only measure."""
    return Action(settings.lattice, settings.beta) if settings.fermion_action else settings.action


@dataclass(frozen=True)
class View:
    """`at` holds `theta` and keys of the action. `valence` holds `operator` and keys of the fermions, or is a Dirac."""

    at: Keys = field(default_factory=dict)
    valence: Keys | Dirac = field(default_factory=dict)
    units: str = "lattice"
    plain: bool = False
    """Whether results are the bare weighted means, with no control variates."""
    momentum: int = 0
    along_space: bool = False
    sectors: tuple[int, ...] = ()
    probe_charge: float = 0.0
    """With 0 the loops have the fermions' charge."""
    flow: float = 0.0

    def choosing(self, choices: Choices) -> Self:
        if unknown := choices.keys() - Choices.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        view = self
        if (momentum := choices.get("momentum")) is not None:
            view = replace(view, momentum=abs(_read("--momentum", whole_number, momentum)))
        if (axis := choices.get("axis")) is not None:
            if axis not in AXES:
                raise InputError(f"--axis: must be {' or '.join(AXES)}, not {axis!r:.40}")
            view = replace(view, along_space=axis == "x")
        if (sector := choices.get("sector")) is not None:
            view = replace(view, sectors=(abs(_read("--sector", whole_number, sector)),))
        if (charge := choices.get("probe_charge")) is not None:
            if not 0 < (charge := abs(_read("--probe-charge", number, charge))) <= LARGEST_PROBE_CHARGE:
                raise InputError(f"--probe-charge: must not be 0, nor larger than {LARGEST_PROBE_CHARGE:g}")
            view = replace(view, probe_charge=0.0 if charge == 1 else charge)
        if (flow := choices.get("flow")) is not None:
            if not 0 <= (flow := _read("--flow", number, flow)) <= LONGEST_FLOW:
                raise InputError(f"--flow: the time must lie between 0 and {LONGEST_FLOW:g}, in lattice units")
            view = replace(view, flow=flow)
        return view

    @property
    def choices(self) -> dict[str, object]:
        """Those that differ from their defaults, as `choosing` takes them."""
        stated: dict[str, object] = {"momentum": self.momentum, "axis": self.along_space and "x"}
        stated |= {"probe_charge": self.probe_charge, "flow": self.flow}
        return {key: value for key, value in stated.items() if value} | (
            {"sector": self.sectors[0]} if self.sectors else {}
        )

    @property
    def options(self) -> Options:
        return Options(self.momentum, self.along_space, self.probe_charge, self.flow)

    def point(self, settings: Settings, traits: ActionTraits) -> Point:
        at = _canonical(self.at)
        try:
            theta = math.remainder(number(at.pop("theta", 0)), 2 * math.pi)
        except ValueError as error:
            raise InputError(f"--at: theta: {error}") from None
        if settings.fermion_action and at.keys() - {"beta"}:
            raise InputError("--at: a plug-in action cannot be evaluated here, so only beta and theta can be changed")
        target = settings.with_physics(at, "--at") if at else settings
        if traits.reads_beta and target.beta != settings.beta:
            raise InputError(f"--at: the plug-in `{settings.fermion_action}` may depend on beta, so run at each beta")
        if theta and not traits.is_even:
            raise InputError(f"--at: theta needs Q and -Q to weigh the same, and `{settings.fermion_action}` may not")
        if theta and self.sectors:
            raise InputError("--sector: at a fixed |Q| theta is only a phase, so leave one of the two out")
        if theta and self.flow:
            raise InputError("--flow: theta weighs a field by its charge before the flow, so leave one of the two out")
        if self.units not in UNITS:
            raise InputError(f"--units: must be {' or '.join(UNITS)}, not {self.units!r:.40}")
        if self.units == "g" and not target.beta:
            raise InputError("--units g: at beta = 0 the coupling g is infinite")
        unit = 1 / math.sqrt(target.beta) if self.units == "g" else 1.0
        return Point(target, theta, self._operators(target), unit, traits.is_even, self.sectors)

    def _operators(self, settings: Settings) -> tuple[Dirac, ...]:
        if isinstance(self.valence, Dirac):
            self.valence.check_lattice(settings.lattice)
            return (self.valence,)
        if keys := _canonical(self.valence):
            if others := keys.keys() & {"beta", "box", "theta"}:
                raise InputError(f"--valence: `{min(others)}` is no part of an operator; --at reweights to another")
            if "operator" in keys:
                if (kind := canonical(str(keys.pop("operator")))) not in OPERATORS:
                    raise InputError(f"--valence: the operator is one of {', '.join(OPERATORS)}, not `{kind:.40}`")
                keys[OPERATORS[kind]] = 0
            # A count only names the operator.
            counts = dict.fromkeys(keys.keys() & set(COUNT_KEYS) or [settings.count_key], 0)
            settings = settings.with_physics(keys | counts, "--valence")
        return tuple(fermion.dirac for fermion in settings.action.fermions)

    @property
    def has_theta(self) -> bool:
        return "theta" in _canonical(self.at)

    @property
    def keys(self) -> dict[str, object]:
        """What was changed, by the names that tables and plots show."""
        valence = {} if isinstance(self.valence, Dirac) else self.valence
        return {**self.at, **{f"valence {key}": value for key, value in valence.items()}}

    def as_json(self) -> dict[str, object]:
        valence = str(self.valence) if isinstance(self.valence, Dirac) else self.valence
        stated = {
            "at": self.at,
            "valence": valence,
            "units": self.units != "lattice" and self.units,
            "plain": self.plain,
        }
        return {key: value for key, value in stated.items() if value} | self.choices


def combinations(
    at: Mapping[str, Sequence[object]], valence: Mapping[str, Sequence[object]]
) -> list[tuple[Keys, Keys]]:
    """Each combination of the values, as the `at` and `valence` of a view."""
    if (count := math.prod(map(len, [*at.values(), *valence.values()]))) > MOST_POINTS:
        raise InputError(f"--at and --valence make {count} points, past the limit of {MOST_POINTS}")

    def points(lists: Mapping[str, Sequence[object]]) -> list[Keys]:
        return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]

    return list(itertools.product(points(at), points(valence)))


def _read(option: str, reader: Callable[[object], Number], value: object) -> Number:
    try:
        return reader(value)
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None


def _canonical(keys: Keys) -> dict[str, object]:
    if not isinstance(keys, Mapping):
        raise InputError(f"give keys with their values, such as {{'mass': 0.1}}, not {keys!r:.40}")
    return {canonical(key): value for key, value in dotted(dict(keys)).items()}
