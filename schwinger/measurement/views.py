"""How an ensemble is measured: at which point of the theory, with which operator, and in which units."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.lattice.operator import Dirac
from schwinger.model.physics import COUNT_KEYS
from schwinger.model.settings import Settings
from schwinger.runfile.keys import canonical, dotted, number
from schwinger.store.reading import StoredEnsemble

UNITS = ("lattice", "g")
MOST_POINTS = 200
OPERATORS = {key.partition("_")[0]: key for key in COUNT_KEYS}

Keys = Mapping[str, object]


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
        if self.units not in UNITS:
            raise InputError(f"--units: must be {' or '.join(UNITS)}, not {self.units!r:.40}")
        if self.units == "g" and not target.beta:
            raise InputError("--units g: at beta = 0 the coupling g is infinite")
        unit = 1 / math.sqrt(target.beta) if self.units == "g" else 1.0
        return Point(target, theta, self._operators(target), unit, traits.is_even)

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
        return {key: value for key, value in stated.items() if value}


def combinations(
    at: Mapping[str, Sequence[object]], valence: Mapping[str, Sequence[object]]
) -> list[tuple[Keys, Keys]]:
    """Each combination of the values, as the `at` and `valence` of a view."""
    if (count := math.prod(map(len, [*at.values(), *valence.values()]))) > MOST_POINTS:
        raise InputError(f"--at and --valence make {count} points, past the limit of {MOST_POINTS}")

    def points(lists: Mapping[str, Sequence[object]]) -> list[Keys]:
        return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]

    return list(itertools.product(points(at), points(valence)))


def _canonical(keys: Keys) -> dict[str, object]:
    if not isinstance(keys, Mapping):
        raise InputError(f"give keys with their values, such as {{'mass': 0.1}}, not {keys!r:.40}")
    return {canonical(key): value for key, value in dotted(dict(keys)).items()}
