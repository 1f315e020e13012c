from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from scipy.sparse.linalg import splu

import schwinger
from schwinger.errors import InputError, NumericalError
from schwinger.lattice.determinant import log_det
from schwinger.lattice.dirac import dirac_matrix, even_block
from schwinger.lattice.gauge import gauge_transform, unit_flux
from schwinger.lattice.operator import Factor
from schwinger.lattice.staggered.operator import Staggered
from schwinger.linalg import pivoted
from schwinger.linalg.dissection import even_sites
from schwinger.linalg.tiling import make_plan
from schwinger.linalg.trigonometry import split_phases
from tests.lattice.dense import (
    dense_dirac,
    dense_log_det,
    fields_with_near_zero_modes,
    free_eigenvalues,
    free_field,
    hot_field,
    masses,
    seeds,
    shapes,
)
from tests.reference import FIXED_MASS, FIXED_VALUES, OUTSIDE_DATA, fixed_field


def test_fixed_field():
    assert schwinger.log_det(fixed_field(), FIXED_MASS) == pytest.approx(FIXED_VALUES["log_det"], abs=1e-12)


@pytest.mark.skipif(not OUTSIDE_DATA.exists(), reason="needs fields written by other programs")
def test_field_from_another_program():
    links = np.loadtxt(OUTSIDE_DATA / "l32t32b60_heatbath.dat").reshape(32, 32, 2).T[::-1]
    assert log_det(links, 0.01) == pytest.approx(-140.5227531119, abs=1e-9)


@given(shapes, seeds, masses)
def test_sparse_matrices_equal_the_dense_one(shape, seed, mass):
    links = hot_field(shape, seed)
    dense, even = dense_dirac(links, mass), even_sites(shape)
    np.testing.assert_allclose(dirac_matrix(links, mass).toarray(), dense, atol=1e-15)
    block = (dense.conj().T @ dense)[np.ix_(even, even)]
    np.testing.assert_allclose(even_block(links, mass).toarray(), block, rtol=1e-14, atol=1e-13)


@given(shapes, seeds, masses)
def test_equals_the_dense_determinant_in_any_gauge(shape, seed, mass):
    links = hot_field(shape, seed)
    expected = pytest.approx(dense_log_det(links, mass), rel=1e-13, abs=1e-10)
    assert log_det(links, mass) == expected
    assert log_det(gauge_transform(links, hot_field(shape, seed + 1)[0]), mass) == expected


@pytest.mark.parametrize("shape", [(2, 2), (2, 64), (64, 2), (18, 50), (64, 64), (96, 40), (6, 250)])
def test_equals_sparse_lu_and_the_free_closed_form(shape):
    links = hot_field(shape, 1)
    expected = np.log(np.abs(splu(even_block(links, 0.02)).U.diagonal())).sum()
    assert log_det(links, 0.02) == pytest.approx(expected, rel=1e-12)
    expected = np.log(np.hypot(free_eigenvalues(shape, 0.7), 0.02)).sum()
    assert log_det(free_field(shape, 0.7), 0.02) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("size", [1.0, 1e3, 1e6, 1e17])
def test_polynomial_sine_and_cosine_are_good_to_rounding(size):
    links = size * np.random.default_rng(2).uniform(-1, 1, size=(2, 50, 100)) * (np.pi if size == 1 else 1)
    real, imaginary = split_phases(links, 1.0)
    assert np.abs(real + 1j * imaginary - np.exp(1j * links)).max() < 6e-16


@pytest.mark.parametrize("name", fields_with_near_zero_modes())
@pytest.mark.parametrize("mass", [1e-8, 1e-6, 1e-4, 1e-3])
def test_near_zero_modes_keep_their_digits(name, mass):
    links = fields_with_near_zero_modes()[name]
    assert log_det(links, mass) == pytest.approx(dense_log_det(links, mass), abs=1e-7)


def test_mass_zero_works_unless_the_field_has_a_zero_mode():
    assert log_det(fixed_field(), 0) == pytest.approx(dense_log_det(fixed_field(), 0), abs=1e-10)
    nearly_free = free_field((8, 8), np.pi + 1e-6)
    assert log_det(nearly_free, 0) == pytest.approx(dense_log_det(nearly_free, 0), abs=1e-7)
    for shape in [(2, 2), (8, 8)]:
        for mass in (0, 1e-14):
            with pytest.raises(NumericalError, match="singular"):
                log_det(free_field(shape, np.pi), mass)


def test_a_mass_whose_square_overflows():
    assert log_det(fixed_field(), 1e200) == pytest.approx(48 * np.log(1e200))


@pytest.mark.parametrize("mass", [-0.1, np.nan, np.inf])
def test_bad_masses_are_refused(mass):
    with pytest.raises(InputError, match="mass"):
        log_det(fixed_field(), mass)


def test_threads_do_not_share_a_factor():
    fields = [hot_field((12, 12), seed) for seed in range(200)]
    expected = [log_det(links, 1e-5) for links in fields]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(log_det, fields, [1e-5] * len(fields))) == expected


@pytest.mark.parametrize("shape", [(16, 16), (64, 64), (64, 32), (90, 70), (4, 1000)])
def test_work_grows_as_nested_dissection_promises(shape):
    plan = make_plan(shape)
    assert plan.runs[:, 2].sum() < 0.35 * shape[0] * shape[1] * np.sqrt(min(shape) * min(max(shape), 2 * min(shape)))


def test_a_tiny_mass_keeps_its_digits_on_a_large_charged_field():
    """Between two masses below all other modes, det D changes only by the factor m² + λ² of the near-zero pair."""
    links = np.random.default_rng(0).normal(0, 0.05, (2, 128, 128)) + unit_flux((128, 128))
    light, safe = (Staggered(mass, smearing=(1, 0.25)) for mass in (1.7e-6, 1e-4))
    lowest = light.lowest_eigenvalues(links, 8)
    assert lowest[0] < 1e-4  # so the light operator takes pivoted LU, and the other does not
    change = np.log((light.mass**2 + lowest**2) / (safe.mass**2 + lowest**2)).sum()
    found = light.factor(links).log_det
    assert found - safe.factor(links).log_det == pytest.approx(change, abs=1e-3)
    assert light.factor(np.roll(links, (3, 5), axis=(1, 2))).log_det == pytest.approx(found, abs=1e-8)


def test_factors_that_have_grown_are_refused(monkeypatch):
    monkeypatch.setattr(pivoted, "splu", partial(pivoted.splu, permc_spec="NATURAL", diag_pivot_thresh=0))
    links = np.random.default_rng(0).normal(0, 0.2, (2, 8, 8))
    with pytest.raises(NumericalError, match="no accurate LU"):
        Factor(Staggered(1e-6), links)
