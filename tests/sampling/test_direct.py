import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.special import ive

from schwinger import log_det
from schwinger.lattice.flux import links_from_flux
from schwinger.lattice.gauge import gauge_transform, wrap
from schwinger.sampling.direct.density import Coordinates, DirectDensity
from schwinger.sampling.direct.pointwise import map_to_angles, pointwise_map
from schwinger.sampling.guide.basis import GuideBasis, free_log_det, widened
from schwinger.sampling.guide.tables import hartley, no_guide
from tests.sampling.targets import staggered

seeds = st.integers(0, 2**32)


def mapped(table, gaussian, charge):
    angles = np.empty_like(gaussian)
    return angles, map_to_angles(gaussian, charge, table, angles)


@given(st.sampled_from([0.0, 0.5, 5.0, 1000.0]), st.integers(-2, 2), seeds)
def test_map_has_the_charge_and_the_jacobian_that_it_claims(beta, charge, seed):
    table, plane = pointwise_map(np.array([beta, 0.1])), null_space(np.ones((1, 8)))
    start = np.random.default_rng(seed).standard_normal(7)

    def angles(coordinates):
        return mapped(table, (plane @ coordinates).reshape(2, 4), charge)[0].ravel()

    derivative = np.array([angles(start + step) - angles(start - step) for step in 1e-7 * np.eye(7)]) / 2e-7
    assert angles(start).sum() == pytest.approx(2 * np.pi * charge, abs=1e-10)
    claimed = mapped(table, (plane @ start).reshape(2, 4), charge)[1]
    assert claimed == pytest.approx(np.linalg.slogdet(derivative @ plane)[1], abs=2e-3)


@pytest.mark.parametrize("beta", [0.0, 2.0, 20.0, 1000.0])
def test_map_reaches_the_edges_and_the_largest_charge(beta):
    table = pointwise_map(np.array([beta]))
    spike = np.array([[15, -1, -1, -1], *np.full((3, 4), -1.0)])
    assert mapped(table, 20 * spike, 0)[0].max() > np.pi
    assert mapped(table, np.zeros((4, 4)), 7)[0] == pytest.approx(14 * np.pi / 16)


def test_every_sector_is_offered():
    density = DirectDensity(staggered((4, 4), 50.0, 0.1, 0).action, no_guide((4, 4)))
    assert set(density.draw_coordinates(150_000, np.random.default_rng(1)).charges) >= set(range(-4, 5))


def guided_density(shape, beta):
    action = staggered(shape, beta, 0.3, 1).action
    basis = GuideBasis(action, 0.3, harmonics=3)
    coefficients = 0.3 * basis.first_guess
    coefficients[-6] = -0.3  # the kernel that only Q ≠ 0 has
    return DirectDensity(action, basis.guide(coefficients))


@given(st.sampled_from([(2, 2), (4, 6), (12, 2)]), st.sampled_from([0.0, 1.5, 30.0]), seeds)
def test_a_field_in_any_gauge_is_located_where_it_was_drawn(shape, beta, seed):
    density, rng = guided_density(shape, beta), np.random.default_rng(seed)
    at = density.draw_coordinates(5, rng)
    for noise, charge, phases, links, _, offset in zip(*at, *density.fields(at), strict=True):
        if np.isfinite(offset):
            found = density.locate(gauge_transform(links, rng.uniform(-9, 9, shape)), charge)
            assert found[0].ravel()[1:] == pytest.approx(noise.ravel()[1:], abs=1e-6)
            assert wrap(found[1] - phases) == pytest.approx(0, abs=1e-9)
            assert found[2] == pytest.approx(offset, abs=1e-6)


def test_density_integrates_to_the_quenched_partition_function():
    """This checks the weights of the sectors against each other, which a ratio within one sector would not."""
    density = guided_density((4, 4), 1.5)
    offsets = density.fields(density.draw_coordinates(20_000, np.random.default_rng(2))).offsets
    # The Gaussian's normalisation, the plane Σ p = 2πQ as the first 15 angles, and Haar measure on those.
    amplitudes = density._tables.amplitudes[0].ravel()[1:]
    weights = np.exp(-offsets) * np.prod(np.sqrt(2 * np.pi) * amplitudes) / 4 / (2 * np.pi) ** 15
    exact = np.sum(ive(np.arange(-20, 21), 1.5) ** 16)
    assert weights.std() / np.sqrt(weights.size) < 0.01 * exact
    assert weights.mean() == pytest.approx(exact, abs=4 * weights.std() / np.sqrt(weights.size))


@given(st.sampled_from([(2, 2), (4, 6), (8, 2)]), st.floats(0.01, 3), st.floats(-3, 3), st.floats(-3, 3))
def test_free_determinant_in_closed_form(shape, mass, around_time, around_space):
    links = links_from_flux(np.zeros(shape), np.array([around_time, around_space]))
    closed_form = free_log_det(shape, mass, np.array([around_time]), np.array([around_space]))
    assert closed_form.item() == pytest.approx(log_det(links, mass), abs=1e-8)


@given(seeds)
def test_features_times_coefficients_are_the_guide(seed):
    rng = np.random.default_rng(seed)
    basis = GuideBasis(staggered((4, 6), 1.0, 0.1, 2).action, 0.1, harmonics=3, sectors=2)
    coefficients, phases = rng.standard_normal(basis.first_guess.size), rng.uniform(-7, 7, (1, 2))
    angles = rng.standard_normal((1, 4, 6)) / 2
    angles += 2 * np.pi * rng.integers(-2, 3) / 24 - angles.mean()
    linear = basis.features(angles, hartley(angles), phases) @ coefficients
    assert linear == pytest.approx([basis.guide(coefficients).action(angles[0], phases[0])])


def test_widening_moves_only_the_long_waves_of_charged_fields():
    action = staggered((8, 16), 5.0, 0.01, 2).action
    basis = GuideBasis(action, 0.01, harmonics=3)
    guide = basis.guide(basis.first_guess)
    narrow, wide = DirectDensity(action, guide), DirectDensity(action, widened(guide, action, 1.0))
    at = Coordinates(np.ones((2, 8, 16)), np.array([0, 1]), np.zeros((2, 2)))
    neutral, charged = wide.modes(at).reshape(2, -1)[:, 1:] / narrow.modes(at).reshape(2, -1)[:, 1:]
    assert neutral == pytest.approx(1)
    assert charged[0] == pytest.approx(1.3) and np.median(charged) < 1.01
    assert wide.log_guide_shares == pytest.approx(narrow.log_guide_shares)
