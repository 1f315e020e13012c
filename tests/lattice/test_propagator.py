import tracemalloc

import numpy as np
import pytest
from hypothesis import given

from schwinger.errors import InputError
from schwinger.lattice import propagator
from schwinger.lattice.determinant import log_det
from schwinger.lattice.gauge import gauge_transform, unit_flux
from schwinger.lattice.propagator import condensate, log_det_gradient, pion_correlator, spread_sources
from schwinger.lattice.spectrum import lowest_eigenvalues
from schwinger.lattice.staggered.operator import Staggered
from schwinger.lattice.wilson.operator import Wilson
from tests.lattice.dense import (
    dense_dirac,
    dense_eigenvalues,
    fields_with_near_zero_modes,
    free_eigenvalues,
    free_field,
    hot_field,
    masses,
    seeds,
    shapes,
)
from tests.reference import FIXED_MASS, FIXED_VALUES, fixed_field


def dense_gradient(links, mass):
    """Tr D⁻¹ dD. D is linear in exp(±i link), so its values at ±π/2 from a link give dD exactly."""
    inverse, gradient = np.linalg.inv(dense_dirac(links, mass)), np.empty(links.shape)
    for index in np.ndindex(links.shape):
        turn = np.zeros(links.shape)
        turn[index] = np.pi / 2
        change = (dense_dirac(links + turn, 0) - dense_dirac(links - turn, 0)) / 2
        gradient[index] = np.sum(inverse.T * change).real
    return gradient


def dense_correlator(links, mass):
    _, time, space = links.shape
    slices = (np.abs(np.linalg.inv(dense_dirac(links, mass))) ** 2).reshape(time, space, time, space).sum(axis=(1, 3))
    return sum(np.roll(slices[:, source], -source) for source in range(time)) / (time * space)


def test_fixed_field():
    assert condensate(fixed_field(), FIXED_MASS) == pytest.approx(FIXED_VALUES["condensate"], abs=1e-13)
    assert pion_correlator(fixed_field(), FIXED_MASS) == pytest.approx(FIXED_VALUES["pion_correlator"], abs=1e-12)


@given(shapes, seeds, masses)
def test_correlator_and_condensate_equal_the_dense_ones_and_obey_the_ward_identity(shape, seed, mass):
    links = hot_field(shape, seed)
    correlator, trace = pion_correlator(links, mass), np.trace(np.linalg.inv(dense_dirac(links, mass))).real
    np.testing.assert_allclose(correlator, dense_correlator(links, mass), rtol=1e-10)
    assert condensate(links, mass) == pytest.approx(trace / links[0].size, rel=1e-10)
    assert mass * correlator.sum() == pytest.approx(condensate(links, mass), rel=1e-11)


@pytest.mark.parametrize("shape", [(2, 2), (2, 6), (6, 2), (6, 8)])
@pytest.mark.parametrize("mass", [1e-8, 0.05, 100])
def test_gradient_equals_the_dense_one(shape, mass):
    links = hot_field(shape, 4)
    expected = dense_gradient(links, mass)
    assert np.abs(log_det_gradient(links, mass) - expected).max() < 1e-10 * np.abs(expected).max()


@pytest.mark.parametrize("shape", [(2, 64), (16, 16), (42, 26), (64, 64)])
def test_gradient_equals_a_finite_difference(shape):
    links, step = hot_field(shape, 5), 1e-6 * hot_field(shape, 6)
    difference = (log_det(links + step, 0.05) - log_det(links - step, 0.05)) / 2
    assert np.vdot(log_det_gradient(links, 0.05), step) == pytest.approx(difference, rel=1e-6)


def test_gradient_beside_a_zero_mode():
    links = free_field((4, 6), np.pi) + 1e-6 * hot_field((4, 6), 7)
    expected = dense_gradient(links, 1e-8)
    assert np.abs(expected).max() > 1e4
    assert np.abs(log_det_gradient(links, 1e-8) - expected).max() < 1e-8 * np.abs(expected).max()


@pytest.mark.parametrize("name", fields_with_near_zero_modes())
def test_near_zero_modes_keep_their_digits(name):
    links, mass = fields_with_near_zero_modes()[name], 1e-8
    expected = np.mean(mass / (mass**2 + dense_eigenvalues(links) ** 2))
    assert condensate(links, mass) == pytest.approx(expected, rel=1e-6)
    # On an exact zero mode the odd slices are 1e-15 of the even ones, and rounding the angles already changes them.
    expected = dense_correlator(links, mass)
    np.testing.assert_allclose(pion_correlator(links, mass), expected, rtol=1e-6, atol=1e-14 * expected.max())


def test_spread_sources_average_to_all_sources_over_translations(monkeypatch):
    links = hot_field((6, 4), 8)
    expected = pion_correlator(links, 0.1)
    monkeypatch.setattr(propagator, "LARGEST_VOLUME_WITH_ALL_SOURCES", 0)
    monkeypatch.setattr(propagator, "SOURCES_ON_LARGE_LATTICES", 3)
    translated = [pion_correlator(np.roll(links, shift, axis=(1, 2)), 0.1) for shift in np.ndindex(6, 4)]
    assert not np.allclose(translated[0], expected, rtol=1e-3)
    np.testing.assert_allclose(np.mean(translated, axis=0), expected, rtol=1e-12)


@pytest.mark.parametrize("shape", [(64, 64), (2, 2048), (2048, 2), (46, 46)])
def test_spread_sources_are_distinct_even_sites(shape):
    t, x = np.divmod(np.unique(spread_sources(shape, propagator.SOURCES_ON_LARGE_LATTICES)), shape[1])
    assert len(t) == propagator.SOURCES_ON_LARGE_LATTICES
    assert not np.any((t + x) % 2)


@pytest.mark.parametrize("dirac", [Staggered(0.1, smearing=(1, 0.25)), Wilson(-0.1), Wilson(0.1, 0.2)], ids=str)
@pytest.mark.parametrize("shape", [(12, 12), (4, 34), (66, 2)])
def test_walls_average_to_all_sources_over_translations_and_gauges(dirac, shape):
    links, rng = 0.15 * hot_field(shape, 9), np.random.default_rng(1)
    copies = [np.roll(links, rng.integers(shape), axis=(1, 2)) for _ in range(150)]
    samples = np.array(
        [propagator.wall_correlators(gauge_transform(each, rng.normal(size=shape)), dirac) for each in copies]
    )
    expected = propagator._symmetrised(propagator.point_correlators(links, dirac))
    errors = samples.std(axis=0) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(axis=0) - expected) <= 4 * errors + 1e-14 * expected[0])
    assert 0 < errors[0, 1] < 0.01 * expected[0, 1]


def test_the_noise_of_the_walls_follows_from_the_field():
    links = 0.2 * hot_field((16, 16), 1)
    first, rotated = propagator.wall_correlators(links, 0.1), gauge_transform(links, links[0])
    assert np.array_equal(first, propagator.wall_correlators(np.asfortranarray(links), 0.1))
    assert not np.allclose(first, propagator.wall_correlators(rotated, 0.1), rtol=1e-6)


def test_a_large_lattice_needs_little_memory():
    links = free_field((64, 64), 0.4)
    pion_correlator(fixed_field(), 0.1), condensate(fixed_field(), 0.1), lowest_eigenvalues(fixed_field(), 1)
    tracemalloc.start()
    correlator, value, lowest = pion_correlator(links, 0.1), condensate(links, 0.1), lowest_eigenvalues(links, 6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    spectrum = np.sort(free_eigenvalues((64, 64), 0.4))
    assert value == pytest.approx(np.mean(0.1 / (0.01 + spectrum**2)), rel=1e-12)
    assert 0.1 * correlator.sum() == pytest.approx(value, rel=1e-12)
    np.testing.assert_allclose(lowest, spectrum[:12:2], atol=1e-10)


@given(shapes, seeds)
def test_lowest_eigenvalues_equal_the_dense_ones(shape, seed):
    links = hot_field(shape, seed)
    size = links[0].size // 2
    count = 1 + seed % min(size, 10)
    np.testing.assert_allclose(lowest_eigenvalues(links, count), dense_eigenvalues(links)[size:][:count], atol=1e-10)


@pytest.mark.parametrize("links", [*fields_with_near_zero_modes().values(), 30 * unit_flux((24, 20))])
@pytest.mark.parametrize("count", [1, 7])
def test_lowest_eigenvalues_keep_zero_modes_and_multiplicities(links, count):
    expected = dense_eigenvalues(links)[links[0].size // 2 :][:count]
    np.testing.assert_allclose(lowest_eigenvalues(links, count), expected, atol=1e-10)


@pytest.mark.parametrize("count", [0, 25])
def test_more_eigenvalues_than_exist_are_refused(count):
    with pytest.raises(InputError, match="24 Dirac eigenvalues"):
        lowest_eigenvalues(fixed_field(), count)
