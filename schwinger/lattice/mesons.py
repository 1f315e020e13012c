"""The contractions of any meson, from its vertex Γ and the quark propagator S. With p = 2π momentum / L,

    connected(t)    = -(1/V) Σ cos p(x - y) Re tr[Γ S_u(n, m) Γ' S_d(m, n)]
    disconnected(t) =  (1/V) Σ cos p(x - y) Re tr[Γ S(n, n)] tr[Γ' S(m, m)]

where the sums run over the sites n = (s + t, x) and m = (s, y). The way back is S(m, n) = γ5 S(n, m)† γ5, with
(-1)^(t+x) in the place of γ5 for staggered fermions. So the antiquark has the opposite twisted mass, if there is one.
"""

import itertools
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from schwinger.jit import FAST_MATH, kernel
from schwinger.lattice.neighbours import sites_along_x
from schwinger.lattice.operator import SOURCES_AT_ONCE, Dirac
from schwinger.lattice.propagator import (
    LARGEST_VOLUME_WITH_ALL_SOURCES,
    LARGEST_VOLUME_WITHOUT_WALLS,
    SOURCES_ON_LARGE_LATTICES,
    spread_sources,
)

SOURCES = 15  # on each field of an ensemble; odd, so that the slices left out follow no short period

Signs = tuple[int, int]  # (a, b) stands for (-1)^(a t + b x)


class Vertex(NamedTuple):
    """½ sign(n) [ψ̄(n) spin U ψ(n + d) + ψ̄(n + d) spin U† ψ(n)], where d runs `distance` sites along x.

    U is the product of the operator's own links, which are the smeared ones. The vertex lies half way along them.
    """

    spin: tuple[tuple[complex, ...], ...]
    signs: Signs = (0, 0)
    distance: int = 0

    @property
    def ends(self) -> list[tuple[int, int]]:
        """How far ψ̄ and ψ lie from n, in each term."""
        return [(0, self.distance), (self.distance, 0)] if self.distance else [(0, 0)]


class Vertices(NamedTuple):
    pseudoscalar: Vertex
    scalar: Vertex
    current: Vertex
    singlet_pseudoscalar: Vertex
    """The one whose loops feel the anomaly."""


_I_GAMMA5, _I_GAMMA1 = Vertex(((1j, 0), (0, -1j))), Vertex(((0, 1), (-1, 0)))
_WITH_SPIN = Vertices(_I_GAMMA5, Vertex(((1, 0), (0, 1))), _I_GAMMA1, _I_GAMMA5)
# The local staggered pseudoscalar is no singlet of taste. The conserved current is, and in two dimensions it is also
# the axial charge, which creates the same particles.
_CONSERVED_CURRENT = Vertex(((1j,),), (1, 0), 1)
_STAGGERED = Vertices(Vertex(((1j,),), (1, 1)), Vertex(((1,),)), _CONSERVED_CURRENT, _CONSERVED_CURRENT)


def vertices_of(dirac: Dirac) -> Vertices:
    return _STAGGERED if dirac.spins == 1 else _WITH_SPIN


def source_sites(shape: tuple[int, ...], dirac: Dirac, is_one_of_many: bool) -> np.ndarray:
    """A few sites do for a field of an ensemble, whose mean is the same from any site."""
    volume = shape[0] * shape[1]
    if is_one_of_many and volume > LARGEST_VOLUME_WITHOUT_WALLS and not dirac.is_dense:
        return spread_sources(shape, SOURCES).ravel()
    if volume > LARGEST_VOLUME_WITH_ALL_SOURCES:
        return spread_sources(shape, SOURCES_ON_LARGE_LATTICES).ravel()
    return np.arange(volume)


class Quark:
    """One flavour on one field."""

    def __init__(self, links: np.ndarray, dirac: Dirac) -> None:
        self.dirac, self.factor, self.shape = dirac, dirac.factor(links), links.shape[1:]
        self._lines = {0: np.ones(self.shape, dtype=complex)}

    def line(self, distance: int) -> np.ndarray:
        """[t, x] → the product of the links from that site, along x."""
        if distance not in self._lines:
            last = np.roll(self.smeared_links[1], 1 - distance, axis=1)
            self._lines[distance] = self.line(distance - 1) * np.exp(1j * last)
        return self._lines[distance]

    @cached_property
    def smeared_links(self) -> np.ndarray:
        return self.dirac.stout.apply(self.factor.links)

    @cached_property
    def even_gauge(self) -> tuple[np.ndarray, np.ndarray]:
        """G(t, x) and φ(t) such that a `line` is G(t, x)* G(t, x + d) exp(iφd). A sum over d is then a convolution."""
        angles = self.smeared_links[1]
        mean = angles.mean(axis=1, keepdims=True)
        return np.exp(1j * (np.cumsum(angles - mean, axis=1) - angles)), mean

    def columns(self, sites: np.ndarray, distances: Sequence[int]) -> np.ndarray:
        """S(n, m + d) U†, which transforms as if it started from m, as [t, x, spin, d, spin, m]."""
        (time, space), spins, (t, x) = self.shape, self.dirac.spins, np.divmod(sites, self.shape[1])
        ends = sites_along_x(sites, distances, space)
        rows = spins * ends[:, None] + np.arange(spins)[:, None]
        phases = np.array([self.line(distance)[t, x].conj() for distance in distances]).repeat(spins, axis=0)
        solved = self.factor.from_points(rows.reshape(-1, 1), phases.reshape(-1, 1))
        return np.ascontiguousarray(solved).reshape(time, space, spins, *rows.shape)

    def loops(self, vertices: Sequence[Vertex]) -> dict[Vertex, np.ndarray]:
        """[t, x] → tr Γ S for each vertex, without noise.

        The selected inverse has the local ones and the conserved current. Any other takes a short solve for each site.
        """
        lengths = {each.distance for each in vertices if each != _CONSERVED_CURRENT}
        distances = sorted(lengths | {-length for length in lengths})
        closed = dict(zip(distances, self.closed_paths(distances), strict=True)) if distances else {}

        def loop(vertex: Vertex) -> np.ndarray:
            if vertex == _CONSERVED_CURRENT:  # it is the derivative of D by the link
                return self.factor.link_derivatives()[1]
            distance, line = vertex.distance, self.line(vertex.distance)[:, :, None, None]
            paths = (line * closed[distance] + line.conj() * np.roll(closed[-distance], -distance, axis=1)) / 2
            return site_signs(self.shape, vertex.signs) * np.tensordot(paths, np.transpose(vertex.spin))

        return {vertex: loop(vertex) for vertex in vertices}

    def closed_paths(self, distances: Sequence[int]) -> np.ndarray:
        """S(n + d, n) as [d, t, x, spin, spin]. The `distances` d rise, and come with both signs."""
        if self.dirac.spins > 1 or not all(distance % 2 for distance in distances):
            return self.factor.along_x(distances)
        # An odd length has one even end, and for staggered fermions S(n + d, n) = -S(n, n + d)*.
        even, sites = self.factor.even_along_x(distances), np.arange(self.factor.links[0].size)
        back = np.take_along_axis(even[::-1].reshape(len(even), -1), sites_along_x(sites, distances, self.shape[1]), 1)
        return even - back.reshape(even.shape).conj()


@cache
def site_signs(shape: tuple[int, ...], signs: Signs) -> np.ndarray:
    return (-1.0) ** np.tensordot(signs, np.indices(shape), 1)


class _Term(NamedTuple):
    """coefficient · S_u(n + sink, m + source) S_d(n + back_sink, m + back_source)*, each with its two spins."""

    coefficient: complex
    sink: int
    back_sink: int
    source: int
    back_source: int
    spins: tuple[int, int, int, int]


@cache
def _terms(sink: Vertex, source: Vertex) -> list[_Term]:
    """-tr[γ5 Γ S_u Γ' γ5 S_d†] written out, less the signs of n and m. Γ is the `sink`, and Γ' the `source`."""
    is_staggered = len(sink.spin) == 1
    gamma5 = np.eye(1) if is_staggered else np.diag([1, -1])
    left, right, terms = gamma5 @ np.array(sink.spin), np.array(source.spin) @ gamma5, []
    for (back_end, end), (start, back_start) in itertools.product(sink.ends, source.ends):
        share = -((-1) ** (is_staggered * (back_end + back_start))) / len(sink.ends) / len(source.ends)
        for (i, j), (k, l) in itertools.product(np.argwhere(left), np.argwhere(right)):  # noqa: E741
            terms.append(_Term(share * left[i, j] * right[k, l], end, back_end, start, back_start, (j, k, i, l)))
    return terms


def connected(
    quarks: Sequence[Quark], pairs: Sequence[tuple[Vertex, Vertex]], sites: np.ndarray, momentum: int = 0
) -> np.ndarray:
    """[u, d, pair, t], for the flavours u ≤ d and pairs of a sink and a source, averaged over the source `sites`."""
    first, (time, space) = quarks[0], quarks[0].shape
    distances = sorted({0} | {source.distance for _, source in pairs})
    flavours = list(itertools.combinations_with_replacement(range(len(quarks)), 2))
    total, parity = np.zeros((len(quarks), len(quarks), len(pairs), time)), int(first.dirac.spins == 1)

    def signs(vertex: Vertex) -> np.ndarray:
        return site_signs(first.shape, (vertex.signs[0] + parity, vertex.signs[1] + parity))

    for block in np.split(sites, range(SOURCES_AT_ONCE, len(sites), SOURCES_AT_ONCE)):
        columns, (t, y) = [quark.columns(block, distances) for quark in quarks], np.divmod(block, space)
        for number, (sink, source) in enumerate(pairs):
            apart = np.arange(space)[:, None] - y + (sink.distance - source.distance) / 2
            waves = np.cos(2 * np.pi * momentum / space * apart) * signs(source)[t, y]
            for term in _terms(sink, source):
                at_sink = term.coefficient * signs(sink) * first.line(term.sink) * first.line(term.back_sink).conj()
                j, k, i, l = term.spins  # noqa: E741
                there = term.sink, j, distances.index(term.source), k
                back = term.back_sink, i, distances.index(term.back_source), l
                for u, d in flavours:
                    _add_products(total[u, d, number], columns[u], there, columns[d], back, at_sink, waves, t)
    return total / len(sites)


@kernel(fastmath=FAST_MATH)
def _add_products(
    total: np.ndarray,
    quark: np.ndarray,
    there: tuple[int, int, int, int],
    antiquark: np.ndarray,
    back: tuple[int, int, int, int],
    at_sink: np.ndarray,
    waves: np.ndarray,
    source_times: np.ndarray,
) -> None:
    """Add Σ waves · Re(at_sink · quark · antiquark*) by the time from each source."""
    time, space = at_sink.shape
    sums = np.empty(len(source_times))
    for t in range(time):
        sums[:] = 0.0
        for x in range(space):
            one = quark[t, (x + there[0]) % space, there[1], there[2], there[3]]
            other = antiquark[t, (x + back[0]) % space, back[1], back[2], back[3]]
            factor, wave = at_sink[t, x], waves[x]
            for m in range(len(sums)):
                sums[m] += wave[m] * (factor * one[m] * other[m].conjugate()).real
        for m in range(len(sums)):
            total[t - source_times[m]] += sums[m]


def loop_sums(quark: Quark, vertices: Sequence[Vertex], momentum: int = 0) -> dict[Vertex, np.ndarray]:
    """For each vertex, [t, wave] → Σ_x of its loops times cos px, and times sin px."""

    def waves(vertex: Vertex) -> np.ndarray:
        angles = 2 * np.pi * momentum / quark.shape[1] * (np.arange(quark.shape[1]) + vertex.distance / 2)
        return np.column_stack([np.cos(angles), np.sin(angles)])

    return {vertex: loops @ waves(vertex) for vertex, loops in quark.loops(vertices).items()}


def disconnected(sink: np.ndarray, source: np.ndarray, space: int) -> np.ndarray:
    """By time, from the `loop_sums` of two loops."""
    time = np.arange(len(sink))
    return (sink @ source.T).real[(time[:, None] + time) % len(time), time].mean(axis=1) / space
