"""Each meson's correlator, effective mass and mass, and the pion's decay constant.

A channel is a vertex and a combination of flavours. With `count` the power of det D,

    charged    connected, with the quark u and the antiquark d
    singlet    connected + count · disconnected - vacuum, from the mean over the flavours
    neutral    the same connected part, with the loops of (u - d)/2
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from schwinger.errors import InputError
from schwinger.lattice import mesons
from schwinger.lattice.gauge import as_links
from schwinger.lattice.mesons import Vertex, Vertices, vertices_of
from schwinger.lattice.operator import Dirac
from schwinger.observables import of_fermions
from schwinger.observables.catalogue import SHORTEST_FIT
from schwinger.observables.forms import (
    Context,
    Definition,
    Derived,
    Measured,
    check_window,
    function_of,
    nested,
    on_fields,
    ones,
    with_problem,
)
from schwinger.observables.of_gauge_field import has_second_vacuum
from schwinger.statistics import masses, states
from schwinger.statistics.estimate import Estimate, derive
from schwinger.statistics.problems import Kind, Problem

Pair = tuple[Vertex, Vertex]  # a sink and a source

SOURCE_STEP = 0.6  # in 1/g, between the lengths of the extended scalar operators; a meson is one or two 1/g wide
EXTENDED_SOURCES = 3
NO_TRIPLET = "with fewer than two flavours in the sea, this meson is not a particle of the theory"
OTHER_TASTE = "this staggered pion is the taste singlet, which is heavier than `pion` by a lattice artefact"


class Flavour(Enum):
    CHARGED = auto()
    SINGLET = auto()
    NEUTRAL = auto()


class Channel(NamedTuple):
    name: str
    vertex: Callable[[Vertices], Vertex]
    flavour: Flavour

    @property
    def is_scalar(self) -> bool:
        return self.vertex is _SCALAR


_SCALAR, _ANOMALOUS = attrgetter("scalar"), attrgetter("singlet_pseudoscalar")
PION = Channel("pion", attrgetter("pseudoscalar"), Flavour.CHARGED)
CHANNELS = (
    PION,
    Channel("eta", _ANOMALOUS, Flavour.SINGLET),
    Channel("sigma", _SCALAR, Flavour.SINGLET),
    Channel("a0", _SCALAR, Flavour.CHARGED),
    Channel("current", attrgetter("current"), Flavour.CHARGED),
    Channel("neutral_pion", _ANOMALOUS, Flavour.NEUTRAL),
)


# On one field


class _Part(IntEnum):
    CHARGED = 0
    OWN_FLAVOUR = 1
    SINGLET_LOOPS = 2
    NEUTRAL_LOOPS = 3


def _parts(
    links: np.ndarray,
    operators: Sequence[Dirac],
    pairs: Sequence[Pair],
    momentum: int,
    has_loops: bool,
    is_one_of_many: bool,
) -> np.ndarray:
    """[pair, part, t] up to T/2, as one row. Two more entries hold Re and Im of the sink's mean loop."""
    links = as_links(links)
    quarks, (_, time, space) = [mesons.Quark(links, dirac) for dirac in operators], links.shape
    sites = mesons.source_sites((time, space), operators[0], is_one_of_many)
    connected = mesons.connected(quarks, pairs, sites, momentum)
    parts, means = np.zeros((len(pairs), len(_Part), time)), np.zeros((len(pairs), len(_Part)), dtype=complex)
    parts[:, _Part.CHARGED], parts[:, _Part.OWN_FLAVOUR] = connected[0, -1], (connected[0, 0] + connected[-1, -1]) / 2
    if has_loops:
        loops = [quark.loops(list(dict.fromkeys(itertools.chain(*pairs)))) for quark in quarks]
        for part, sign in [(_Part.SINGLET_LOOPS, 1), (_Part.NEUTRAL_LOOPS, -1)][: len(quarks)]:
            mixed = {each: (loops[0][each] + sign * loops[-1][each]) / 2 for each in loops[0]}
            sums = {each: mesons.slice_sums(mixed[each], each, momentum) for each in mixed}
            parts[:, part] = [mesons.disconnected(sums[sink], sums[source], space) for sink, source in pairs]
            means[:, part] = [mixed[sink].mean() for sink, _ in pairs]
    t = np.arange(time // 2 + 1)
    return np.dstack([(parts[..., t] + parts[..., -t]) / 2, means.real, means.imag]).ravel()


@dataclass(frozen=True)
class _Sum:
    """Selects a weighted sum of a table's columns. Equal sums are equal keys, so that each mean is formed once."""

    columns: tuple[int, ...]
    weights: tuple[float, ...]

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return table[:, self.columns] @ self.weights


# Correlators


def _why_no_loops(context: Context) -> str | None:
    if context.action.is_quenched:
        return "it needs quark loops, so its fermions must be those of the sea, and not quenched or beside a plug-in"
    if tuple(context.operators) != tuple(dirac for dirac, _ in context.action.sea):
        return "its loops are those of the sea, so another valence operator gives no particle; --at changes both"
    return "a twisted mass mixes it with other channels" if of_fermions.twisted_mass(context) else None


class _Matrix:
    """The correlators between operators of one channel, which are as long as the `distances`."""

    def __init__(self, channel: Channel, context: Context, distances: Sequence[int] = (0,)) -> None:
        operators, no_loops = of_fermions.massive(context), _why_no_loops(context)
        if not all(dirac.is_built_in for dirac in operators):
            raise InputError(f"{channel.name}: the vertices of a plug-in operator are not known")
        if channel is not PION and of_fermions.twisted_mass(context):
            raise InputError(f"{channel.name}: a twisted mass mixes it with other channels; only the pion keeps apart")
        if channel.flavour is not Flavour.CHARGED and no_loops:
            raise InputError(f"{channel.name}: {no_loops}")
        self._channel, self._context, own = channel, context, channel.vertex(known := vertices_of(operators[0]))
        self._vertices = [own._replace(distance=own.distance + distance) for distance in distances]
        self._pairs = list(itertools.combinations_with_replacement(self._vertices, 2))
        if is_local := len(distances) == 1:  # all channels share one pass over the fields
            self._pairs = [(vertex, vertex) for vertex in dict.fromkeys(known)]
        has_loops = not no_loops if is_local else channel.flavour is not Flavour.CHARGED
        keys = {"operators": tuple(operators), "pairs": tuple(self._pairs), "momentum": context.momentum}
        source = on_fields(_parts, **keys, has_loops=has_loops, is_one_of_many=context.has_errors)
        self._source = source._replace(operators=tuple(operators), feels_small_modes=True)

    def entry(self, t: int, sink: int = 0, source: int = 0) -> Definition:
        context, flavour, (time, space) = self._context, self._channel.flavour, self._context.action.shape
        pair, t = (self._vertices[min(sink, source)], self._vertices[max(sink, source)]), min(t, time - t)
        if flavour is Flavour.CHARGED:
            return self._measured(pair, t, {_Part.CHARGED: 1.0})
        count = sum(power for _, power in context.action.sea)
        loops = _Part.SINGLET_LOOPS if flavour is Flavour.SINGLET else _Part.NEUTRAL_LOOPS
        whole = self._measured(pair, t, {_Part.OWN_FLAVOUR: 1.0, loops: count})
        has_loops = flavour is Flavour.SINGLET or len(context.operators) > 1
        is_scalar, has_spin = self._channel.is_scalar, context.operators[0].spins > 1
        # Parity gives a pseudoscalar no mean at θ = 0. A current has none at any θ, since half a turn reverses it.
        if context.momentum or not has_loops or not (is_scalar or (context.theta and has_spin)):
            return whole
        means = [self._measured((each, each), time // 2 + (1 if is_scalar else 2), {loops: 1.0}) for each in pair]
        if is_scalar:
            return function_of(lambda total, one, other: total - count * space * one * other, whole, *means)
        # The loop is imaginary and odd in Q, so that its mean is -<Im loop · sin θQ> / <cos θQ>.
        parents = (
            whole._replace(phase=np.cos),
            means[0]._replace(phase=np.sin),
            whole._replace(select=ones, phase=np.cos),
        )
        return function_of(lambda total, loop, phase: total / phase - count * space * (loop / phase) ** 2, *parents)

    def _measured(self, pair: Pair, column: int, weights: dict[_Part, float]) -> Measured:
        width, first = self._context.action.shape[0] // 2 + 3, self._pairs.index(pair) * len(_Part)
        columns = tuple((first + part) * width + column for part in weights)
        return Measured(self._source, _Sum(columns, tuple(weights.values())), self._notes)

    @property
    def _notes(self) -> tuple[str, ...]:
        channel, context = self._channel, self._context
        is_absent = channel.flavour is not Flavour.SINGLET and context.flavours < 2
        is_other_taste = channel.flavour is Flavour.NEUTRAL and context.operators[0].spins == 1
        return (NO_TRIPLET,) * is_absent + (OTHER_TASTE,) * is_other_taste


def correlator(channel: Channel, context: Context, t: int) -> Definition:
    if channel is PION and not context.momentum:  # its wall sources have less noise
        return of_fermions.pion_correlator(context, t)
    return _Matrix(channel, context).entry(t)


def _slices(channel: Channel, context: Context) -> list[Definition]:
    return [correlator(channel, context, t) for t in range(context.action.shape[0] // 2 + 1)]


def effective_mass(channel: Channel, context: Context, t: int) -> Derived:
    return nested(_slices(channel, context), partial(masses.effective_mass, t=t))


# Masses


def _why_no_mass(channel: Channel, context: Context) -> str | None:
    """Where the correlator's lowest state is not the particle that the channel is named for."""
    is_singlet, is_split = channel.flavour is Flavour.SINGLET, len(context.operators) > 1
    is_heavier_than_a_scalar = is_singlet and context.flavours > 1
    reasons = {
        "staggered momenta from π/2 on belong to other tastes": (
            context.operators[0].spins == 1 and 4 * context.momentum >= context.action.shape[1]
        ),
        "θ breaks parity, so that it mixes with a lighter meson": (
            context.theta and (channel.is_scalar or is_heavier_than_a_scalar)
        ),
        "with split masses it mixes with the neutral pion, which is lighter": (
            is_split and is_singlet and not channel.is_scalar
        ),
        "at a fixed charge the loops add a constant term": (
            context.sectors
            and not context.momentum
            and (is_singlet or (is_split and channel.flavour is Flavour.NEUTRAL))
        ),
        "unless its quarks are two flavours of the sea, it holds a ghost state of negative weight": (
            channel.is_scalar and not is_singlet and (context.flavours < 2 or _why_no_loops(context))
        ),
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _fit(
    channel: Channel, context: Context, first: int | None, last: int | None
) -> tuple[list[Definition], Callable[[Sequence[Estimate]], masses.MassFit]]:
    """The means that a mass needs, and its fit to them."""
    slices, is_staggered = _slices(channel, context), context.operators[0].spins == 1
    if reason := _why_no_mass(channel, context):
        raise InputError(f"{channel.name}_mass: {reason}. {channel.name}_correlator can still be measured")
    momentum = 2 * math.pi * context.momentum / context.action.shape[1]
    quarks = 2 * math.asinh(np.mean([dirac.gap for dirac in context.operators]))
    heaviness = math.hypot(quarks, momentum) * math.sqrt(max(context.action.beta, 1))
    if channel is PION:
        spectrum = masses.pion_spectrum(is_staggered, not context.momentum, heaviness)
    else:
        spectrum = masses.meson_spectrum(is_staggered, channel.is_scalar, heaviness)
    if channel is PION and spectrum.partner != states.PARTNER:  # its signal is so good that a short lattice will do
        check_window(context, first or 0, last, SHORTEST_FIT)
    elif first == 0:
        raise InputError(f"{channel.name}_mass: this fit starts at t = 1 or later")
    else:
        span = spectrum.span(with_excited=first is None)
        check_window(context, first or spectrum.least_half_time - span, last, span)
    fit = partial(masses.lowest_state, spectrum=spectrum, first=first, last=last)
    if channel.is_scalar and first is None and len(distances := _distances(context)) > 1:
        return _with_extended_sources(_Matrix(channel, context, distances), context, len(distances), fit)
    return slices, fit


def _distances(context: Context) -> list[int]:
    """They are even, so that a staggered operator keeps its spin and taste."""
    step = 2 * max(1, round(SOURCE_STEP * math.sqrt(context.action.beta) / 2))
    return [step * n for n in range(EXTENDED_SOURCES) if 2 * step * n < context.action.shape[1]]


def _with_extended_sources(
    matrix: _Matrix, context: Context, size: int, fit: Callable[[Sequence[Estimate]], masses.MassFit]
) -> tuple[list[Definition], Callable[[Sequence[Estimate]], masses.MassFit]]:
    """The fit is made to the best combination of the operators, or to the local one if noise hides which that is."""
    shape = context.action.shape[0] // 2 + 1, size, size
    # The slices from which the combination is found lie about 1/g from the source, and the first of them is odd.
    odd_times = range(min(shape[0] - 2, math.ceil(math.sqrt(context.action.beta))) - 1 | 1, 0, -2)

    def fit_best(entries: Sequence[Estimate]) -> masses.MassFit:
        matrices = np.array(entries, dtype=object).reshape(shape)
        vectors = (masses.best_combination(matrices.tolist(), t) for t in odd_times)
        vector = next((each for each in vectors if each is not None), np.eye(size)[0])
        vector, upper = vector / vector[np.abs(vector).argmax()], np.triu_indices(size)
        weights = ((2 - np.eye(size)) * np.outer(vector, vector))[upper]
        found = fit([derive(lambda *means: weights @ means, *each[upper]) for each in matrices])
        details = {
            **found.mass.details,
            "sources": dict(zip(map(str, _distances(context)), vector.tolist(), strict=True)),
        }
        return found._replace(mass=replace(found.mass, details=details))

    return [matrix.entry(t, *sorted(pair)) for t, *pair in np.ndindex(shape)], fit_best


def mass(channel: Channel, context: Context, first: int | None = None, last: int | None = None) -> Definition:
    """At a momentum it is the energy."""
    means, fit = _fit(channel, context, first, last)
    definition = nested(means, lambda results: fit(results).mass)
    has_loops = channel.flavour is Flavour.SINGLET or (
        channel.flavour is Flavour.NEUTRAL and len(context.operators) > 1
    )
    if has_loops and not context.momentum and context.operators[0].spins > 1 and has_second_vacuum(context):
        seen = "at this θ and volume a second vacuum adds a constant to the correlator"
        return with_problem(definition, Problem(Kind.NO_PLATEAU, seen, "use a larger volume, or --momentum 1"))
    return definition


def decay_constant(context: Context) -> Derived:
    """F = m √(2Z) / M², where the pion of one pair of continuum flavours is C(t) → (Z/2M) exp(-Mt)."""
    (slices, fit), dirac = _fit(PION, context, None, None), context.operators[0]
    if not dirac.is_built_in:
        raise InputError("decay_constant: the quark mass of a plug-in operator is not known")
    bare, twisted = float(np.mean([each.mass for each in context.operators])), of_fermions.twisted_mass(context)
    shifted = [of_fermions.pcac_mass(context)] if dirac.has_pcac_mass else []

    def formula(pion: float, amplitude: float, quark: float = bare) -> float:
        return math.hypot(quark, twisted) * math.sqrt(4 * pion * amplitude / dirac.flavours) / pion**2

    def combine(results: Sequence[Estimate]) -> Estimate:
        found = fit(results[: len(slices)])
        details = {key: found.mass.details[key] for key in ("fit_range", "p_value")}
        return replace(derive(formula, *found, *results[len(slices) :]), details=details)

    return nested([*slices, *shifted], combine)
