"""The two forms that an observable's definition takes: a number on each field, or a function of means."""

from collections.abc import Callable, Container, Sequence
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from schwinger.errors import InputError
from schwinger.lattice.action import Action
from schwinger.lattice.operator import Dirac
from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.problems import Problem


class Context(NamedTuple):
    """What a definition may depend on."""

    action: Action
    """The one that the means are taken under. It has no fermions if a plug-in gives their action."""
    operators: Sequence[Dirac]
    """Those that measure: one, or the lighter and the heavier of split masses."""
    flavours: float = 0.0
    """The number of continuum flavours in the sea. For a plug-in action it is a guess."""
    theta: float = 0.0
    is_even: bool = True
    """Whether Q and -Q weigh the same, apart from θ."""
    recorded: Container[str] = ()
    """The columns that the chains have at every step."""
    has_errors: bool = False
    """Whether there are enough fields for an error, which then takes in the noise of stochastic sources."""
    momentum: int = 0
    """Of a correlator, in units of 2π/L."""
    probe_charge: float = 1.0
    """Of a Wilson loop."""
    sectors: tuple[int, ...] = ()
    """The values of |Q| that the means are restricted to, if they are."""


class FieldFunction(NamedTuple):
    """What is computed from each saved field. `key` names its cache, and with None it has none."""

    function: Callable[[np.ndarray], ArrayLike]
    key: str | None = None
    operators: tuple[Dirac, ...] = ()
    """The Dirac operators that it works with."""
    feels_small_modes: bool = False
    """Whether a rare field with a small eigenvalue can give it a value far from all others."""

    @property
    def is_ours(self) -> bool:
        """Whether it runs only this package's code. A key cannot tell when other code changes."""
        return all(dirac.is_built_in for dirac in self.operators)

    @property
    def is_dense(self) -> bool:
        return any(dirac.is_dense for dirac in self.operators)


class Parity(Enum):
    """What Q → -Q does to an observable. At θ ≠ 0 its even part has a real mean, and its odd part an imaginary one."""

    EVEN = auto()
    ODD = auto()
    MIXED = auto()


class Measured(NamedTuple):
    """A number on each field: `select` of a recorded history of that name, or of a function of the saved fields."""

    source: str | FieldFunction
    select: Callable[[np.ndarray], np.ndarray] = np.asarray
    notes: tuple[str, ...] = ()
    phase: Callable[[np.ndarray], np.ndarray] | None = None
    """If given, the mean is that of the value times this function of θQ, under the weights at θ = 0."""
    under_modulus: bool = False
    """Whether the mean is taken under |det D|."""
    parity: Parity = Parity.EVEN
    is_of_charge: bool = False
    """Whether the source is a topological charge: Q, or an operator's index."""
    counts_sectors: bool = False
    """Whether its mean can rest on how often each sector is visited, which rejected offers also tell."""
    sector_step: float = 0.0
    """How far one unit of charge moves it, where a formula gives that."""
    loop: tuple[int, int] | None = None
    """Its sides (r, t), if it is a Wilson loop. The identities of `dos` can then sharpen it."""


class Derived(NamedTuple):
    """A function of means over the same steps. Without parents it is known exactly."""

    parents: Sequence[Measured]
    combine: Callable[[Sequence[Estimate]], Estimate]
    notes: tuple[str, ...] = ()
    relative_sector_step: float = 0.0
    """As `sector_step`, in units of the result."""


Definition = Measured | Derived


def on_fields(function: Callable[..., ArrayLike], **parameters: object) -> FieldFunction:
    return FieldFunction(partial(function, **parameters), f"{function.__module__}.{function.__name__}({parameters})")


@cache
def column(index: int, operators: int = 1) -> Callable[[np.ndarray], np.ndarray]:
    """Selects one entry of each row. If a row holds the values of several operators in turn, it averages them."""
    return lambda table: table.reshape(len(table), operators, -1)[:, :, index].mean(axis=1)


def function_of(function: Callable[..., float], *parents: Measured) -> Derived:
    return Derived(parents, lambda results: derive(function, *results))


def nested(definitions: Sequence[Definition], combine: Callable[[Sequence[Estimate]], Estimate]) -> Derived:
    """A function of results, of which some may be functions of means themselves."""
    groups = [each.parents if isinstance(each, Derived) else [each] for each in definitions]

    def combine_all(means: Sequence[Estimate]) -> Estimate:
        rest, results = iter(means), []
        for definition, group in zip(definitions, groups, strict=True):
            own = [next(rest) for _ in group]
            results.append(definition.combine(own) if isinstance(definition, Derived) else own[0])
        return combine(results)

    return Derived([parent for group in groups for parent in group], combine_all)


def with_notes(definition: Definition, *notes: str) -> Definition:
    return definition._replace(notes=(*definition.notes, *notes))


def with_problem(definition: Derived, problem: Problem) -> Derived:
    return definition._replace(combine=lambda results: definition.combine(results).with_faults([problem]))


def exactly(value: float, *notes: str) -> Derived:
    return Derived((), lambda _: Estimate(value, 0.0), notes)


def imaginary_part(odd: Measured) -> Derived:
    """<O sin θQ> / <cos θQ>."""
    return function_of(np.divide, odd._replace(phase=np.sin), odd._replace(select=ones, phase=np.cos))


def ones(table: np.ndarray) -> np.ndarray:
    return np.ones(len(table))


def first_half(correlator: Callable[[Context, int], Measured], context: Context) -> list[Measured]:
    """The slices from t = 0 to T/2."""
    return [correlator(context, t) for t in range(context.action.shape[0] // 2 + 1)]


def no_mean(name: str) -> NoReturn:
    raise InputError(f"`{name}` is no mean over a run's fields; ask for it afterwards, with `schwinger measure -o`")


def check_window(context: Context, first: int, last: int | None, span: int) -> None:
    if (context.action.shape[0] // 2 if last is None else last) - first < span:
        need = f"{2 * (first + span)} sites in time" if last is None else f"its ends {span} slices apart"
        raise InputError(f"the fit of this mass needs at least {need}")
