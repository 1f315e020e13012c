"""Each meson's correlator and effective mass.

A channel is a vertex and a combination of flavours. With `count` the power of det D,

    charged    connected, with the quark u and the antiquark d
    singlet    connected + count · disconnected - vacuum, from the mean over the flavours
    neutral    the same connected part, with the loops of (u - d)/2
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from schwinger.errors import InputError
from schwinger.lattice import extended, mesons
from schwinger.lattice.extended import Extended
from schwinger.lattice.gauge import as_links
from schwinger.lattice.mesons import Vertex, Vertices, vertices_of
from schwinger.lattice.operator import Dirac
from schwinger.observables import of_fermions
from schwinger.observables.forms import (
    Context,
    Definition,
    Derived,
    Measured,
    function_of,
    nested,
    on_fields,
    ones,
)
from schwinger.statistics import masses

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
    pairs: Sequence[Any],
    momentum: int,
    has_loops: bool,
    is_one_of_many: bool,
) -> np.ndarray:
    """[pair, part, t] up to T/2, as one row. Two more entries hold Re and Im of the sink's mean loop.

    The `pairs` are of a sink and a source, and either all vertices or all extended operators.
    """
    links = as_links(links)
    quarks, (_, time, space) = [mesons.Quark(links, dirac) for dirac in operators], links.shape
    sites = mesons.source_sites((time, space), operators[0], is_one_of_many)
    contractions = extended if isinstance(pairs[0][0], Extended) else mesons
    connected = contractions.connected(quarks, pairs, sites, momentum)
    parts, means = np.zeros((len(pairs), len(_Part), time)), np.zeros((len(pairs), len(_Part)), dtype=complex)
    parts[:, _Part.CHARGED], parts[:, _Part.OWN_FLAVOUR] = connected[0, -1], (connected[0, 0] + connected[-1, -1]) / 2
    if has_loops:
        vertices = list(dict.fromkeys(itertools.chain(*pairs)))
        loops = [contractions.loop_sums(quark, vertices, momentum) for quark in quarks]
        for part, sign in [(_Part.SINGLET_LOOPS, 1), (_Part.NEUTRAL_LOOPS, -1)][: len(quarks)]:
            sums = {each: (loops[0][each] + sign * loops[-1][each]) / 2 for each in vertices}
            parts[:, part] = [mesons.disconnected(sums[sink], sums[source], space) for sink, source in pairs]
            means[:, part] = [sums[sink][:, 0].mean() / space for sink, _ in pairs]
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


def why_no_loops(context: Context) -> str | None:
    if context.action.is_quenched:
        return "it needs quark loops, so its fermions must be those of the sea, and not quenched or beside a plug-in"
    if tuple(context.operators) != tuple(dirac for dirac, _ in context.action.sea):
        return "its loops are those of the sea, so another valence operator gives no particle; --at changes both"
    return "a twisted mass mixes it with other channels" if of_fermions.twisted_mass(context) else None


class Matrix:
    """The correlators between operators of one channel, which are the `extended` ones or else the local one."""

    def __init__(self, channel: Channel, context: Context, extended: Sequence[Extended] = ()) -> None:
        operators, no_loops = of_fermions.massive(context), why_no_loops(context)
        if not all(dirac.is_built_in for dirac in operators):
            raise InputError(f"{channel.name}: the vertices of a plug-in operator are not known")
        if channel is not PION and of_fermions.twisted_mass(context):
            raise InputError(f"{channel.name}: a twisted mass mixes it with other channels; only the pion keeps apart")
        if channel.flavour is not Flavour.CHARGED and no_loops:
            raise InputError(f"{channel.name}: {no_loops}")
        self._channel, self._context, known = channel, context, vertices_of(operators[0])
        self._vertices: Sequence[Any] = extended or [channel.vertex(known)]
        self._pairs: list[Any] = list(itertools.combinations_with_replacement(extended, 2))
        if not extended:  # all channels share one pass over the fields
            self._pairs = [(vertex, vertex) for vertex in dict.fromkeys(known)]
        has_loops = self._has_loops if extended else not no_loops
        keys = {"operators": tuple(operators), "pairs": tuple(self._pairs), "momentum": context.momentum}
        source = on_fields(_parts, **keys, has_loops=has_loops, is_one_of_many=context.has_errors)
        self._source = source._replace(operators=tuple(operators), feels_small_modes=True)

    @property
    def _has_loops(self) -> bool:
        flavour = self._channel.flavour
        return flavour is Flavour.SINGLET or (flavour is Flavour.NEUTRAL and len(self._context.operators) > 1)

    def entry(self, t: int, sink: int = 0, source: int = 0) -> Definition:
        context, flavour, (time, space) = self._context, self._channel.flavour, self._context.action.shape
        pair, t = (self._vertices[min(sink, source)], self._vertices[max(sink, source)]), min(t, time - t)
        if flavour is Flavour.CHARGED:
            return self._measured(pair, t, {_Part.CHARGED: 1.0})
        count = sum(power for _, power in context.action.sea)
        loops = _Part.SINGLET_LOOPS if flavour is Flavour.SINGLET else _Part.NEUTRAL_LOOPS
        whole = self._measured(pair, t, {_Part.OWN_FLAVOUR: 1.0, loops: count})
        is_scalar, has_spin = self._channel.is_scalar, context.operators[0].spins > 1
        # Parity gives a pseudoscalar no mean at θ = 0. A current has none at any θ, since half a turn reverses it.
        if context.momentum or not self._has_loops or not (is_scalar or (context.theta and has_spin)):
            return whole
        means = [self._measured((each, each), time // 2 + (1 if is_scalar else 2), {loops: 1.0}) for each in pair]
        if is_scalar:
            return function_of(lambda total, one, other: total - count * space * one * other, whole, *means)
        # The loop is imaginary and odd in Q, so that its mean is -<Im loop · sin θQ> / <cos θQ>.
        loops_at_theta = (mean._replace(phase=np.sin) for mean in means)
        parents = (whole._replace(phase=np.cos), *loops_at_theta, whole._replace(select=ones, phase=np.cos))
        return function_of(
            lambda total, one, other, phase: (total - count * space * one * other / phase) / phase, *parents
        )

    def _measured(self, pair: tuple[object, object], column: int, weights: dict[_Part, float]) -> Measured:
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
    return Matrix(channel, context).entry(t)


def half_correlator(channel: Channel, context: Context) -> list[Definition]:
    return [correlator(channel, context, t) for t in range(context.action.shape[0] // 2 + 1)]


def effective_mass(channel: Channel, context: Context, t: int) -> Derived:
    return nested(half_correlator(channel, context), partial(masses.effective_mass, t=t))
