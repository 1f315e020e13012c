"""The laws that every Dirac operator obeys."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings, strategies
from scipy import sparse

from schwinger.errors import InputError
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.determinant import log_det
from schwinger.lattice.dirac import dirac_matrix, even_block
from schwinger.lattice.gauge import gauge_transform, unit_flux
from schwinger.lattice.operator import Dirac
from schwinger.lattice.overlap.operator import Overlap
from schwinger.lattice.propagator import axial_correlator, condensate, log_det_gradient, pion_correlator
from schwinger.lattice.spectrum import index, lowest_eigenvalues
from schwinger.lattice.staggered.operator import Staggered
from schwinger.lattice.wilson.operator import Wilson
from tests.lattice.dense import dense_correlators, dense_operator, dense_propagator, free_field, hot_field, seeds
from tests.reference import REFERENCE, fixed_field

OPERATORS = [
    Staggered(0.05),
    Staggered(0.003, smearing=(2, 0.2)),
    Wilson(0.1),
    Wilson(-0.9),
    Wilson(-2.0),
    Wilson(-0.1, smearing=(1, 0.25)),
    Wilson(-0.6, twisted_mass=0.05),
    Wilson(-2.0, twisted_mass=-0.7, smearing=(3, 0.1)),
    Overlap(0.05),
    Overlap(0.7, smearing=(1, 0.25)),
]
every_operator = pytest.mark.parametrize("dirac", OPERATORS, ids=str)
shapes = strategies.tuples(*[strategies.sampled_from([2, 4, 6, 8])] * 2)


def rough_field(shape, seed):
    return 0.4 * hot_field(shape, seed) + (seed % 3 - 1) * unit_flux(shape)


@pytest.mark.parametrize("case", REFERENCE["fixed_field_operators"], ids=lambda case: case["action"])
def test_fixed_field(case):
    kind = {"staggered": Staggered, "wilson": Wilson, "overlap": Overlap}[case["action"]]
    dirac, links = kind(**{key: case[key] for key in case.keys() - {"action", "values"}}), fixed_field()
    measure = {
        "log_det": lambda: log_det(links, dirac),
        "condensate": lambda: condensate(links, dirac),
        "pion_correlator": lambda: pion_correlator(links, dirac),
        "determinant_sign": lambda: dirac.factor(links).sign,
        "index": lambda: index(links, dirac),
        "pcac_mass(2)": lambda: axial_correlator(links, dirac)[[1, 3]] @ [1, -1] / 4 / pion_correlator(links, dirac)[2],
    }
    for name, value in case["values"].items():
        assert measure[name]() == pytest.approx(value, abs=1e-10), name


@every_operator
@settings(max_examples=10)
@given(shapes, seeds)
def test_equals_the_slow_twin(dirac, shape, seed):
    links = rough_field(shape, seed)
    dense, factor = dense_operator(links, dirac), dirac.factor(links)
    np.testing.assert_allclose(dirac_matrix(links, dirac).toarray(), dense, atol=1e-11)
    phase, expected = np.linalg.slogdet(dense)
    assert factor.log_det == pytest.approx(expected, abs=1e-9)
    assert factor.sign == (1 if getattr(dirac, "twisted_mass", 0) else pytest.approx(phase))
    sources = hot_field((len(dense), 5), seed).T @ [1, 1j]
    np.testing.assert_allclose(dense @ factor.solve(sources.T), sources.T, atol=1e-9)
    trace = np.trace(dense_propagator(links, dirac)).real
    assert condensate(links, dirac) == pytest.approx(trace / links[0].size, rel=1e-9, abs=1e-10)
    pion, axial = dense_correlators(links, dirac)
    np.testing.assert_allclose(pion_correlator(links, dirac), pion, rtol=1e-9)
    if dirac.has_pcac_mass:
        np.testing.assert_allclose(axial_correlator(links, dirac), axial, atol=1e-9 * pion.max())
    if not dirac.is_dense:
        assert np.linalg.slogdet(even_block(links, dirac).toarray())[1] == pytest.approx(expected, abs=1e-8)


@every_operator
def test_gauge_covariance(dirac):
    links, phases = rough_field((6, 4), 2), hot_field((6, 4), 3)[0]
    rotation, rotated = np.repeat(np.exp(1j * phases), dirac.spins), gauge_transform(links, phases)
    expected = rotation[:, None] * dirac_matrix(links, dirac).toarray() * rotation.conj()
    np.testing.assert_allclose(dirac_matrix(rotated, dirac).toarray(), expected, atol=1e-12)
    assert log_det(rotated, dirac) == pytest.approx(log_det(links, dirac), abs=1e-10)


def free_singular_values(dirac, momenta):
    """Each stands for `dirac.spins` equal ones."""
    vector, scalar = np.hypot(*np.sin(momenta)), np.sum(1 - np.cos(momenta), axis=0)
    if isinstance(dirac, Staggered):
        return np.hypot(dirac.mass, vector)
    if isinstance(dirac, Wilson):
        return np.hypot(np.hypot(dirac.mass + scalar, vector), dirac.twisted_mass)
    return abs((1 - dirac.mass / 2) * (1 + np.exp(1j * np.arctan2(vector, scalar - 1))) + dirac.mass)


@every_operator
def test_free_spectrum(dirac):
    momenta = np.array(np.meshgrid((2 * np.pi * np.arange(8) + np.pi + 0.7) / 8, 2 * np.pi * np.arange(6) / 6))
    links, expected = free_field((8, 6), 0.7), np.repeat(free_singular_values(dirac, momenta), dirac.spins)
    values = np.linalg.svdvals(dirac_matrix(links, dirac).toarray())
    np.testing.assert_allclose(np.sort(values), np.sort(expected), atol=1e-12)
    assert log_det(links, dirac) == pytest.approx(np.log(expected).sum(), abs=1e-10)


@pytest.mark.parametrize("dirac", [Staggered(0.1), Wilson(-0.1), Wilson(0.0, 0.2), Overlap(0.1)], ids=str)
def test_free_condensate_is_the_mass_derivative_on_a_large_lattice(dirac):
    momenta = np.array(np.meshgrid(*[2 * np.pi * (np.arange(400) + 0.5) / 400] * 2))
    heavier, lighter = (free_singular_values(dirac.with_mass(dirac.mass + step), momenta) for step in (1e-5, -1e-5))
    assert dirac.free_condensate() == pytest.approx(dirac.spins * np.log(heavier / lighter).mean() / 2e-5, rel=1e-7)


def test_free_condensate_at_a_tiny_mass():
    mass = 1e-9  # four poles, each of which gives (m/2π) ln(1/m)
    assert Staggered(mass).free_condensate() / mass == pytest.approx(2 / np.pi * np.log(np.sqrt(8) / mass), rel=1e-6)


@pytest.mark.parametrize("dirac", [dirac for dirac in OPERATORS if dirac.has_force], ids=str)
@pytest.mark.parametrize("shape", [(2, 2), (2, 6), (4, 2), (10, 14)])
def test_force_equals_a_finite_difference(dirac, shape):
    links, step = rough_field(shape, 5), 1e-7 * hot_field(shape, 6)
    difference = (log_det(links + step, dirac) - log_det(links - step, dirac)) / 2
    assert np.vdot(log_det_gradient(links, dirac), step) == pytest.approx(difference, rel=1e-5, abs=1e-13)


@every_operator
@pytest.mark.parametrize("seed", [3, 4, 5])
def test_lowest_eigenvalues(dirac, seed):
    links = rough_field((8, 10), seed)
    if isinstance(dirac, Wilson):
        expected = np.linalg.svdvals(dense_operator(links, dirac))[::-1]
    else:
        values = np.linalg.eigvals(dense_operator(links, dirac.with_mass(0)))
        expected = np.sort(abs(values[values.imag > -1e-10]))
    np.testing.assert_allclose(lowest_eigenvalues(links, 6, dirac), expected[:6], atol=1e-10)


@every_operator
def test_a_stack_gives_each_field_its_own_bits(dirac):
    action = Action((4, 6), 1.0, (Fermion(dirac, 1), Fermion(dirac.with_mass(dirac.mass + 0.1), 2)))
    fields = np.array([hot_field((4, 6), seed) for seed in range(11)])
    for stack in (fields, fields[3:4], fields[::-2], fields[:0]):
        assert list(zip(*action.signed_fermion_actions(stack), strict=True)) == [
            action.signed_fermion_action(links) for links in stack
        ]


@dataclass(frozen=True)
class Toy(Dirac):
    def matrix(self, links):
        return sparse.diags_array(self.mass + np.cos(links[0]).ravel() ** 2)


def test_an_operator_needs_only_its_matrix():
    links, toy = fixed_field(), Toy(0.3)
    diagonal = toy.matrix(links).diagonal()
    assert log_det(links, toy) == pytest.approx(np.log(diagonal).sum())
    assert condensate(links, toy) == pytest.approx(np.mean(1 / diagonal))
    assert pion_correlator(links, toy) == pytest.approx([np.mean(diagonal**-2), 0, 0, 0, 0, 0])
    assert lowest_eigenvalues(links, 2, toy) == pytest.approx(np.sort(diagonal)[:2])
    with pytest.raises(InputError, match="toy fermions have no force"):
        log_det_gradient(links, toy)


def test_equal_operators_have_one_repr():
    assert repr(Wilson(np.float64(0), 0, smearing=[0, 0.1])) == repr(Wilson(-0.0))
    assert repr(Overlap(1, smearing=[2.0, 0.1])) == repr(Overlap(1.0, smearing=(2, 0.1)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Overlap(2.0), "mass"),
        (lambda: Wilson(-np.inf), "mass"),
        (lambda: Wilson(0.1, np.nan), "twisted"),
        *[(lambda bad=bad: Staggered(0.1, smearing=bad), "smearing") for bad in (1, (0.25, 1), (-1, 0.2), (1, np.nan))],
        (lambda: log_det(np.zeros((2, 32, 34)), Overlap(0.1)), "at most 1024 sites"),
        (lambda: Action((64, 64), 1.0, (Fermion(Overlap(0.1), 0),)), "at most 1024 sites"),
        (lambda: even_block(fixed_field(), Overlap(0.1)), "no even block"),
        (lambda: index(fixed_field(), Wilson(0.1)), "no index"),
        (lambda: axial_correlator(fixed_field(), 0.1), "Wilson"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
