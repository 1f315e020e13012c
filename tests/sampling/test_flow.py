import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.special import ive

from schwinger import log_det
from schwinger.lattice.flux import links_from_flux
from schwinger.sampling.flow import Flow, Sector
from schwinger.sampling.guide import hartley, no_guide
from schwinger.sampling.guide_basis import GuideBasis, free_log_det, widened
from schwinger.sampling.pointwise import PointwiseMap
from schwinger.sampling.target import Target

seeds = st.integers(0, 2**32)


@given(st.sampled_from([0.0, 0.5, 5.0, 1000.0]), st.integers(-2, 2), seeds)
def test_map_has_the_charge_and_the_jacobian_that_it_claims(beta, charge, seed):
    pointwise = PointwiseMap(np.array([beta, 0.1]))
    plane = null_space(np.ones((1, 8)))
    start = np.random.default_rng(seed).standard_normal(7)

    def angles(coordinates):
        return pointwise.angles((plane @ coordinates).reshape(2, 4), charge)[0].ravel()

    derivative = np.array([angles(start + step) - angles(start - step) for step in 1e-7 * np.eye(7)]) / 2e-7
    assert angles(start).sum() == pytest.approx(2 * np.pi * charge, abs=1e-10)
    claimed = pointwise.angles((plane @ start).reshape(2, 4), charge)[1]
    assert claimed == pytest.approx(np.linalg.slogdet(derivative @ plane)[1], abs=2e-3)


@pytest.mark.parametrize("beta", [0.0, 2.0, 20.0, 1000.0])
def test_map_reaches_the_edges_and_the_largest_charge(beta):
    pointwise = PointwiseMap(np.array([beta]))
    spike = np.array([[15, -1, -1, -1], *np.full((3, 4), -1.0)])
    assert pointwise.angles(20 * spike, 0)[0].max() > np.pi
    assert pointwise.angles(np.zeros((4, 4)), 7)[0] == pytest.approx(14 * np.pi / 16)


def test_every_sector_is_offered():
    flow = Flow(Target((4, 4), 50.0, 0.1, 0), no_guide((4, 4)))
    rng = np.random.default_rng(1)
    assert {flow.draw_sector(rng).charge for _ in range(150_000)} >= set(range(-4, 5))


def test_density_integrates_to_the_quenched_partition_function():
    """This checks the weights of the sectors against each other, which a ratio within one sector would not."""
    target = Target((4, 4), 1.5, 0.3, 1)
    basis = GuideBasis(target, harmonics=3)
    coefficients = 0.3 * basis.first_guess
    coefficients[-6] = -0.3  # the kernel that only Q ≠ 0 has
    flow, rng = Flow(target, basis.guide(coefficients)), np.random.default_rng(2)
    offsets = [flow.angles(rng.standard_normal((4, 4)), flow.draw_sector(rng))[1] for _ in range(20_000)]
    # The Gaussian's normalisation, the plane Σ p = 2πQ as the first 15 angles, and Haar measure on those.
    amplitudes = flow._amplitudes[0].ravel()[1:]
    weights = np.exp(-np.array(offsets)) * np.prod(np.sqrt(2 * np.pi) * amplitudes) / 4 / (2 * np.pi) ** 15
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
    basis = GuideBasis(Target((4, 6), 1.0, 0.1, 2), harmonics=3)
    coefficients, phases = rng.standard_normal(basis.first_guess.size), rng.uniform(-7, 7, 2)
    angles = rng.standard_normal((4, 6))
    angles += 2 * np.pi * rng.integers(-1, 2) / 24 - angles.mean()
    linear = basis.features(angles, hartley(angles), phases) @ coefficients
    assert linear == pytest.approx(basis.guide(coefficients).action(angles, phases))


def test_widening_moves_only_the_long_waves_of_charged_fields():
    target = Target((8, 16), 5.0, 0.01, 2)
    basis = GuideBasis(target, harmonics=3)
    guide = basis.guide(basis.first_guess)
    narrow, wide = Flow(target, guide), Flow(target, widened(guide, target, 1.0))
    noise = np.ones(target.shape)
    neutral, charged = (
        wide.modes(noise, sector).ravel()[1:] / narrow.modes(noise, sector).ravel()[1:]
        for sector in (Sector(0, 0, 0, 0), Sector(1, 0, 0, 0))
    )
    assert neutral == pytest.approx(1)
    assert charged[0] == pytest.approx(1.3) and np.median(charged) < 1.01
    assert wide.neutral_share == pytest.approx(narrow.neutral_share)
