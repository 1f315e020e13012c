"""The unpivoted Wilson factors where they are strained: a right value or an error."""

import numpy as np
import pytest
from scipy.sparse.linalg import eigs

from schwinger.errors import NumericalError
from schwinger.lattice.determinant import log_det
from schwinger.lattice.gauge import unit_flux
from schwinger.lattice.operator import Factor
from schwinger.lattice.wilson.factor import SchurFactor
from schwinger.lattice.wilson.operator import Wilson
from schwinger.linalg.dissection import elimination_order, even_sites
from tests.lattice.dense import dense_wilson, free_field, hot_field
from tests.reference import fixed_field


def real_eigenvalues(matrix):
    values = np.linalg.eigvals(matrix)
    return np.sort(values[abs(values.imag) < 1e-9].real)


def assert_right(links, dirac, tolerance):
    factor, dense = dirac.factor(links), dense_wilson(links, dirac.mass, dirac.twisted_mass)
    (phase, expected), inverse = np.linalg.slogdet(dense), np.linalg.inv(dense)
    assert factor.log_det == pytest.approx(expected, abs=tolerance)
    assert dirac.twisted_mass or factor.sign == np.sign(phase.real)
    assert factor.trace() == pytest.approx(np.trace(inverse).real, abs=tolerance * np.abs(inverse).max() * len(dense))
    assert np.abs(factor.solve(np.eye(len(dense), 3)) - inverse[:, :3]).max() < tolerance * np.abs(inverse).max()
    gradient = Factor(dirac, links).gradient()
    assert np.abs(factor.gradient() - gradient).max() < tolerance * max(np.abs(gradient).max(), np.abs(inverse).max())
    assert [each[0] for each in dirac.log_dets(links[None])] == [factor.log_det, factor.sign]


@pytest.mark.parametrize("distance", [1e-3, -1e-5, 1e-7, -1e-9])
@pytest.mark.parametrize("is_twisted", [False, True])
def test_beside_a_zero_mode(distance, is_twisted):
    links = unit_flux((8, 8)) + 0.2 * hot_field((8, 8), 1)
    critical = -real_eigenvalues(dense_wilson(links, 0))[0]
    assert_right(links, Wilson(critical + distance, distance * is_twisted), 1e-13 / abs(distance))


@pytest.mark.parametrize("distance", [1e-3, 1e-5, 1e-7, 1e-10, 0])
@pytest.mark.parametrize("twisted_mass", [0, 1e-9])
def test_beside_a_singular_block_of_a_regular_matrix(distance, twisted_mass):
    links, even = hot_field((8, 8), 2), even_sites((8, 8))
    sites = np.append(even[elimination_order((8, 8), 2)[:14]], even ^ 1)
    rows = np.add.outer(2 * sites, [0, 1]).ravel()
    critical = -real_eigenvalues(dense_wilson(links, 0)[np.ix_(rows, rows)])[0]
    assert abs(critical + 2) > 0.1
    assert_right(links, Wilson(critical + distance, twisted_mass), 1e-8)


def test_a_localised_zero_mode_is_noticed_wherever_it_lies():
    lump = np.zeros((2, 16, 32))
    lump[:, :3, :3] = hot_field((3, 3), 5)
    rows = np.add.outer(2 * np.add.outer(32 * np.arange(-5, 8), np.arange(-5, 8) % 32).ravel(), [0, 1]).ravel()
    guess = min(real_eigenvalues(dense_wilson(lump, 0)[np.ix_(rows, rows)]), key=lambda value: abs(value - 1))
    (value,) = eigs(Wilson(0).matrix(lump).tocsc(), 1, sigma=guess, v0=np.ones(lump.size), return_eigenvectors=False)
    for shift in np.ndindex(4, 8):
        with pytest.raises(NumericalError, match="singular"):
            log_det(np.roll(lump, 4 * np.array(shift), axis=(1, 2)), Wilson(-value.real))


@pytest.mark.parametrize("mass", [-1.0, -1.8, -1.96, -3.0, -4.0, -1e9, 1e40, 1e200])
@pytest.mark.parametrize("links", [free_field((8, 6), 0), fixed_field(), hot_field((12, 12), 3)])
def test_masses_with_no_dominant_diagonal_and_huge_ones(links, mass):
    assert_right(links, Wilson(mass), 1e-8)


@pytest.mark.parametrize("shape", [(2, 64), (64, 2), (18, 50), (48, 48), (6, 250)])
@pytest.mark.parametrize("dirac", [Wilson(-0.3), Wilson(-0.3, 0.01)], ids=str)
def test_equals_pivoted_lu_on_larger_lattices(shape, dirac):
    links = 0.25 * hot_field(shape, 1)
    fast, slow, source = dirac.factor(links), Factor(dirac, links), np.sin(np.arange(links.size))
    assert isinstance(fast, SchurFactor)
    assert (fast.log_det, fast.sign) == pytest.approx((slow.log_det, slow.sign), abs=1e-9)
    np.testing.assert_allclose(fast.solve(source), slow.solve(source), atol=1e-9)
    difference = log_det(links, dirac.with_mass(-0.3 + 1e-6)) - log_det(links, dirac.with_mass(-0.3 - 1e-6))
    assert fast.trace() == pytest.approx(difference / 2e-6, rel=1e-6)


def test_ordinary_fields_take_the_fast_way():
    fields = 0.12 * np.array([hot_field((16, 16), seed) for seed in range(50)]) + unit_flux((16, 16))
    for dirac in (Wilson(-0.15), Wilson(-0.15, 1e-4)):
        assert all(type(dirac.factor(links)) is SchurFactor for links in fields)


def test_an_exact_zero_mode_is_an_error():
    with pytest.raises(NumericalError, match="singular"):
        log_det(free_field((8, 8), np.pi), Wilson(0))
