import numpy as np
import pytest
from scipy.optimize import brentq

from schwinger.errors import NumericalError
from schwinger.lattice.action import Action, Fermion
from schwinger.lattice.determinant import log_det
from schwinger.lattice.gauge import topological_charge, unit_flux
from schwinger.lattice.overlap import operator, sign
from schwinger.lattice.overlap.operator import Overlap
from schwinger.lattice.propagator import condensate, pion_correlator
from schwinger.lattice.spectrum import index, lowest_eigenvalues
from tests.lattice.dense import dense_overlap, dense_wilson, free_field, hot_field


@pytest.mark.parametrize("half_octaves", range(1, sign.MOST_HALF_OCTAVES + 1))
def test_the_quadrature_gives_the_sign_on_its_whole_range(half_octaves):
    x = sign.LARGEST_EIGENVALUE * np.geomspace(2 ** (-half_octaves / 2), 1, 500)
    total = sum(weight * x / (x**2 + dirac.twisted_mass**2) for dirac, weight in sign.quadrature(half_octaves))
    assert np.abs(total - 1).max() < 1.1 * sign.QUADRATURE_ERROR


@pytest.mark.parametrize("size", [0.0, 0.2, 1.0])
def test_the_quadrature_serves_ordinary_fields(size):
    links = size * hot_field((8, 6), 1)
    gamma5 = (-1) ** np.arange(links.size)[:, None]
    expected = gamma5 * (dense_overlap(links, 0) - np.eye(links.size))
    np.testing.assert_allclose(sign._by_quadrature(links), expected, atol=1e-12)


def test_a_range_that_was_guessed_too_short_is_noticed(monkeypatch):
    monkeypatch.setattr(sign, "_half_octaves", lambda links: 2)
    links = hot_field((6, 6), 77)
    assert log_det(links, Overlap(0.1)) == pytest.approx(np.linalg.slogdet(dense_overlap(links, 0.1))[1], abs=1e-10)


def test_where_the_index_jumps():
    def field(share):
        return share * unit_flux((4, 6))

    def middle_eigenvalues(share):
        return np.linalg.eigvalsh((-1) ** np.arange(48)[:, None] * dense_wilson(field(share), -1))[23:25].prod()

    jump = brentq(middle_eigenvalues, 0, 1, xtol=1e-16)
    for distance in (1e-2, 1e-3, 1e-6, 1e-10):
        for links, expected in (field(jump - distance), 0), (field(jump + distance), 1):
            assert index(links, Overlap(0.1)) == expected
            assert log_det(links, Overlap(0.1)) == pytest.approx(np.linalg.slogdet(dense_overlap(links, 0.1))[1])
    with pytest.raises(NumericalError, match="not defined"):
        log_det(field(jump), Overlap(0.1))


@pytest.mark.parametrize("charge", [-3, -1, 0, 2])
@pytest.mark.parametrize("mass", [1e-7, 1e-4, 0.1, 1.9])
def test_the_index_theorem_and_the_ward_identity(charge, mass):
    links, dirac = charge * unit_flux((8, 6)) + 0.1 * hot_field((8, 6), 2), Overlap(mass)
    assert index(links, dirac) == topological_charge(links) == charge
    assert np.count_nonzero(lowest_eigenvalues(links, 5, dirac) < 0.05) == abs(charge)
    assert condensate(links, dirac) == pytest.approx(mass * pion_correlator(links, dirac).sum(), rel=1e-5)
    assert log_det(links, dirac) == pytest.approx(np.linalg.slogdet(dense_overlap(links, mass))[1], abs=1e-6)


def test_near_zero_modes_keep_their_digits():
    links, mass = free_field((4, 4), np.pi + 4e-6), 1e-6  # a pair at λ = ±1e-6 i
    assert log_det(links, Overlap(mass)) == pytest.approx(np.linalg.slogdet(dense_overlap(links, mass))[1], abs=1e-6)
    assert condensate(links, Overlap(mass)) == pytest.approx(2 * mass / (mass**2 + 1e-12) / 16, rel=1e-6)


@pytest.mark.parametrize("links", [free_field((4, 4), np.pi), unit_flux((6, 6))])
def test_a_zero_mode_at_mass_zero_is_an_error(links):
    with pytest.raises(NumericalError, match="singular"):
        log_det(links, Overlap(0))


def test_one_sign_function_serves_all_masses_and_measurements(monkeypatch):
    calls = []
    monkeypatch.setattr(operator, "kernel_sign", lambda links: calls.append(1) or sign.kernel_sign(links))
    light, heavy = Overlap(0.05, smearing=(1, 0.2)), Overlap(0.15, smearing=(1, 0.2))
    fields = np.array([hot_field((4, 4), seed) for seed in range(100, 105)])
    Action((4, 4), 1.0, (Fermion(light, 1), Fermion(heavy, 1))).signed_fermion_actions(fields)
    condensate(fields[-1], light), pion_correlator(fields[-1], heavy), index(fields[-1], light)
    assert len(calls) == len(fields)
