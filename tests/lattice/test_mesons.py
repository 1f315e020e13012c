import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import schwinger
from schwinger import Overlap, Staggered, Wilson
from schwinger.errors import InputError
from schwinger.lattice import extended, mesons
from schwinger.lattice.gauge import in_random_gauge
from schwinger.lattice.wilson import factor as wilson_factor
from tests.reference import REFERENCE, fixed_field

KINDS = {"staggered": Staggered, "wilson": Wilson, "overlap": Overlap}


def dense_propagator(links, dirac):
    inverse = np.linalg.inv(dirac.matrix(links).toarray())
    return inverse - dirac.with_mass(0).matrix(links) @ inverse / 2 if dirac.is_dense else inverse


def dense_vertex(links, dirac, vertex, t, x):
    """The matrix of one vertex at one site."""
    _, time, space = links.shape
    steps = (x + np.arange(vertex.distance)) % space
    hop = np.zeros((time * space,) * 2, dtype=complex)
    hop[t * space + x, t * space + (x + vertex.distance) % space] = np.exp(
        1j * dirac.stout.apply(links)[1, t, steps].sum()
    )
    return (-1) ** np.dot(vertex.signs, (t, x)) * np.kron((hop + hop.conj().T) / 2, vertex.spin)


def contractions(links, dirac, sink, source, momentum):
    quark, (_, time, space) = mesons.Quark(links, dirac), links.shape
    loops = mesons.loop_sums(quark, [sink, source], momentum)
    sums = loops[sink], loops[source]
    connected = mesons.connected([quark], [(sink, source)], np.arange(time * space), momentum)[0, 0, 0]
    return {"connected": connected, "disconnected": mesons.disconnected(*sums, space)}


@pytest.mark.parametrize("entry", REFERENCE["fixed_field_mesons"], ids=lambda entry: entry["action"])
def test_the_contractions_on_the_fixed_field(entry):
    dirac, links = KINDS[entry["action"]](entry["mass"], smearing=entry["smearing"]), fixed_field()
    for label, expected in entry["values"].items():
        name, part, kind, number, *_ = label.replace(",", "").split()
        vertex = getattr(mesons.vertices_of(dirac), name)
        if kind == "masses":
            quarks = [mesons.Quark(links, dirac.with_mass(mass)) for mass in (0.05, 0.15)]
            found = mesons.connected(quarks, [(vertex, vertex)], np.arange(links[0].size))[0, 1, 0]
        else:
            found = contractions(links, dirac, vertex, vertex, int(number))[part]
        assert found == pytest.approx(expected, rel=1e-9), label


@settings(max_examples=25, deadline=None)
@given(
    st.sampled_from([Staggered(0.1, smearing=(1, 0.2)), Staggered(1e-5), Wilson(-0.2), Overlap(0.2)]),
    st.sampled_from([(2, 2), (2, 6), (4, 4), (6, 2)]),
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 0, 2, 3])), min_size=2, max_size=2),
    st.integers(0, 2),
)
def test_any_pair_of_vertices_against_dense_matrices(dirac, shape, choices, momentum):
    links = np.random.default_rng(1).normal(scale=0.7, size=(2, *shape))
    vertices = [(mesons.vertices_of(dirac)[kind], distance) for kind, distance in choices]
    sink, source = (vertex._replace(distance=vertex.distance + distance) for vertex, distance in vertices)
    inverse, sites = dense_propagator(links, dirac), list(np.ndindex(shape))
    left, right = ({n: dense_vertex(links, dirac, each, *n) @ inverse for n in sites} for each in (sink, source))
    expected = np.zeros((2, shape[0]))
    for n, m in itertools.product(sites, repeat=2):
        wave = np.cos(2 * np.pi * momentum * (n[1] - m[1] + (sink.distance - source.distance) / 2) / shape[1])
        traces = -np.sum(left[n] * right[m].T), np.trace(left[n]) * np.trace(right[m])
        expected[:, n[0] - m[0]] += wave * np.real(traces) / len(sites)
    found = contractions(in_random_gauge(links, np.random.default_rng(2)), dirac, sink, source, momentum)
    assert np.array(list(found.values())) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("dirac", [Staggered(0.1), Wilson(0.1)])
def test_a_few_sources_give_the_mean_of_all_once_the_field_has_been_everywhere(dirac):
    links, sites = np.random.default_rng(1).normal(size=(2, 4, 6)), mesons.spread_sources((4, 6), 3).ravel()
    pairs = [(vertex, vertex) for vertex in mesons.vertices_of(dirac)]
    moved = (mesons.Quark(np.roll(links, shift, axis=(1, 2)), dirac) for shift in np.ndindex(4, 6))
    found = np.mean([mesons.connected([quark], pairs, sites, 1) for quark in moved], axis=0)
    assert found == pytest.approx(mesons.connected([mesons.Quark(links, dirac)], pairs, np.arange(24), 1), abs=1e-12)


@pytest.mark.parametrize("largest_growth", [1e7, 30, 0])
@pytest.mark.parametrize("dirac", [Wilson(-0.3), Wilson(0.1, 0.2)])
def test_the_diagonal_of_the_propagator_where_the_factors_lose_digits(dirac, largest_growth, monkeypatch):
    monkeypatch.setattr(wilson_factor, "LARGEST_GROWTH_IN_INVERSE", largest_growth)
    links = np.random.default_rng(3).normal(size=(2, 6, 8))
    expected = np.einsum("ninj->nij", dense_propagator(links, dirac).reshape(48, 2, 48, 2))
    assert dirac.factor(links).along_x([0]).reshape(48, 2, 2) == pytest.approx(expected, abs=1e-10)


@settings(max_examples=25, deadline=None)
@given(
    st.sampled_from([Staggered(0.1, smearing=(1, 0.2)), Staggered(1e-5), Wilson(-0.2), Wilson(0.1, 0.2)]),
    st.sampled_from([(2, 6), (6, 2), (10, 14)]),
    st.lists(st.integers(-7, 7), min_size=1, max_size=3, unique=True),
)
def test_the_short_solves_against_the_dense_propagator(dirac, shape, distances):
    links, spins = np.random.default_rng(1).normal(scale=0.7, size=(2, *shape)), dirac.spins
    inverse, factor = dense_propagator(links, dirac), dirac.factor(links)
    by_site = inverse.reshape(*shape, spins, *shape, spins)
    expected = [np.einsum("txitxj->txij", np.roll(by_site, -distance, axis=1)) for distance in distances]
    assert factor.along_x(distances) == pytest.approx(np.array(expected), abs=1e-9)
    for rows in (np.arange(spins), np.arange(7)):  # on an even site, and on both kinds
        values = np.exp(1j * rows)
        assert factor.from_points(rows[:, None], values[:, None]) == pytest.approx(inverse[:, rows] * values, abs=1e-9)


@pytest.mark.parametrize("dirac", [Staggered(0.01), Staggered(0), Wilson(0.1, 0.2), Overlap(0.2)])
def test_the_public_propagator(dirac):
    links, rows = fixed_field(), 48 * dirac.spins
    sources = np.random.default_rng(1).normal(size=(rows, 3))
    expected = dense_propagator(links, dirac) @ sources
    assert schwinger.propagator(links, dirac, sources) == pytest.approx(expected, abs=1e-10)
    assert schwinger.propagator(links, dirac, sources[:, 0].tolist()) == pytest.approx(expected[:, 0], abs=1e-10)
    for bad in (sources.T, sources * np.nan, sources[:, :0], ["x"] * rows):
        with pytest.raises(InputError, match="sources must"):
            schwinger.propagator(links, dirac, bad)


def dense_extended(links, dirac, operator, momentum):
    """Each time slice's part of the operator, as a matrix on the whole lattice."""
    (time, space), angles = links.shape[1:], dirac.stout.apply(links)[1]
    matrices = np.zeros((time, time * space, time * space), dtype=complex)
    for t, x, (d, f) in itertools.product(
        range(time), range(space), zip(*extended.wave_function(operator, space), strict=True)
    ):
        line = np.sign(d) * sum(angles[t, y % space] for y in range(min(x, x + d), max(x, x + d)))
        phase = np.exp(1j * line + 2j * np.pi * momentum * (x + d / 2) / space) * (-1) ** (operator.vertex.signs[0] * t)
        matrices[t, t * space + x, t * space + (x + d) % space] += f * phase
    return np.kron(matrices, np.array(operator.vertex.spin))


@pytest.mark.parametrize("momentum", [0, 1])
@pytest.mark.parametrize("dirac", [Staggered(0.1, smearing=(1, 0.2)), Wilson(-0.2), Overlap(0.2)])
def test_extended_operators_against_dense_matrices(dirac, momentum):
    links, known = np.random.default_rng(1).normal(scale=0.7, size=(2, 4, 8)), mesons.vertices_of(dirac)
    inverse, quark = dense_propagator(links, dirac), mesons.Quark(links, dirac)
    scalars = extended.Extended(known.scalar, 1.5), extended.Extended(known.current, 2.0, is_odd=True)
    vectors = tuple(extended.Extended(known.singlet_pseudoscalar, width) for width in (0.9, 3.0))
    for one, other in (scalars, vectors, scalars[1:] * 2):
        loops, expected = extended.loop_sums(quark, [one, other], momentum), np.zeros((2, 4))
        for (sink, source), sign in itertools.product([(one, other), (other, one)], [1, -1]):
            left, right = (
                dense_extended(links, dirac, *each) @ inverse
                for each in ((sink, sign * momentum), (source, -sign * momentum))
            )
            for t, s in np.ndindex(4, 4):
                expected[0, t - s] -= np.sum(left[t] * right[s].T).real / 64 * (sign > 0)
                expected[1, t - s] += (
                    (np.trace(left[t]) * np.trace(right[s])).real / 64 * (sink is one) / (1 + (one is other))
                )
        assert extended.connected([quark], [(one, other)], np.arange(32), momentum)[0, 0, 0] == pytest.approx(
            expected[0], abs=1e-10
        )
        assert mesons.disconnected(loops[one], loops[other], 8) == pytest.approx(expected[1], abs=1e-10)
