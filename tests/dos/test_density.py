import numpy as np
import pytest
from hypothesis import given, settings, strategies
from scipy import stats

import schwinger
from analysis import small_systems as systems
from schwinger.dos import UnusableSlopes, reconstruct
from schwinger.errors import InputError
from tests.dos.normal import normal


def test_the_quartic_beats_the_papers_error():
    values, derivatives = systems.quartic(50, 2000, np.random.default_rng(1))
    result = schwinger.dos.reconstruct(values, derivatives.slopes)
    assert abs(result.mean - 13.5195648) < 3 * result.error
    assert result.error < min(0.007, result.plain.error / 1.5)


def test_su3_beats_the_papers_error_across_its_poles():
    values, derivatives = systems.su3_trace(1, 100_000, np.random.default_rng(1))
    result = reconstruct(values[0], derivatives.slopes[0])
    assert abs(result.mean - 0.5240470) < 3 * result.error < 3 * 0.0002
    mean, error = result.expectation_with_error(lambda o: np.exp(1j * o))
    assert abs(mean.real - systems.su3_trace_expectation(np.cos)) < 3 * error.real < 1e-3
    assert abs(mean.imag - systems.su3_trace_expectation(np.sin)) < 3 * error.imag < 1e-3


def test_a_pole_is_cut_whether_or_not_a_sample_came_close_to_it():
    """Otherwise the runs that lack a large slope stay uncut, with a low mean and a small error."""
    values, derivatives = systems.su3_trace(4, 100_000, np.random.default_rng(2))
    assert sum(len(result.fits) > 1 for result in map(reconstruct, values, derivatives.slopes)) >= 3


@pytest.mark.parametrize("dimensions", [1, 2, 3, 10])
def test_the_gaussian_whose_density_diverges_jumps_or_vanishes_at_zero(dimensions):
    values, derivatives = systems.gaussian(dimensions, 1, 10_000, np.random.default_rng(dimensions))
    result, exact = reconstruct(values[0], derivatives.slopes[0]), stats.gamma(dimensions / 2)
    at = exact.ppf([0.01, 0.1, 0.5, 0.9, 0.99])
    np.testing.assert_allclose(result.density(at), exact.pdf(at), rtol=0.02)
    assert abs(result.mean - dimensions / 2) < 3 * result.error < result.plain.error
    assert result.expectation(lambda o: np.exp(1j * o)) == pytest.approx((1 - 1j) ** (-dimensions / 2), abs=0.002)
    assert result.expectation(lambda o: 1) == pytest.approx(1)
    assert result.density(-100) == 0


def test_exact_slopes_do_not_pass_for_a_long_autocorrelation():
    values, derivatives = systems.gaussian(3, 40, 1000, np.random.default_rng(5))
    assert all(result.reliable for result in map(reconstruct, values, derivatives.slopes))


@pytest.mark.parametrize("fit", ["polynomial", "spline", "local"])
def test_each_family_of_curves(fit):
    result = reconstruct(*normal(np.random.default_rng(6), 4000), fit=fit)
    assert fit in result.fits[0]
    assert abs(result.mean) < 3 * result.error < 1.5 * result.plain.error
    np.testing.assert_allclose(result.slope([-1, 0, 1]), [1, 0, -1], atol=0.06)


def test_cross_validation_takes_a_flexible_curve_only_where_it_is_needed():
    rng = np.random.default_rng(7)
    assert reconstruct(*normal(rng, 4000)).fits[0] in [f"polynomial of degree {degree}" for degree in (1, 2, 3)]
    values = rng.laplace(size=4000)
    assert "polynomial" not in reconstruct(values, 0.1 * rng.normal(size=4000) - np.sign(values)).fits[0]


def test_no_single_extreme_sample_spoils_an_error():
    values, derivatives = systems.quartic(60, 2000, np.random.default_rng(8))
    errors = [reconstruct(*chain, fit="local").error for chain in zip(values, derivatives.slopes, strict=True)]
    assert max(errors) < 2 * np.median(errors)


def test_slopes_that_are_nearly_all_noise_give_no_wild_density():
    rng = np.random.default_rng(16)
    results = [reconstruct(*normal(rng, 300, noise=20)) for _ in range(40)]
    assert max(result.error for result in results) < 5 * 20 / np.sqrt(300)


def test_a_zero_inside_the_range_hides_the_weights_of_its_sides():
    """ρ = c± |O| exp(-O²/2), and the slope 1/O - O knows nothing of c±."""
    rng = np.random.default_rng(9)
    values = rng.rayleigh(size=20_000) * rng.choice([-1, 1], 20_000, p=[0.2, 0.8])
    result = reconstruct(values, 1 / values - values)
    assert abs(result.mean - 0.6 * np.sqrt(np.pi / 2)) < 3 * result.error < 4 * result.plain.error
    np.testing.assert_allclose(result.density([-1, 1]), np.exp(-0.5) * np.array([0.2, 0.8]), rtol=0.06)


def test_separate_peaks_are_weighed_by_counting():
    rng = np.random.default_rng(10)
    values, slopes = normal(rng, 5000)
    result = reconstruct(values + 20 * (rng.random(5000) < 0.1), slopes)
    assert abs(result.mean - 2) < 3 * result.error
    assert result.error == pytest.approx(20 * np.sqrt(0.09 / 5000), rel=0.2)


def test_hard_ends_get_no_tails():
    values = np.random.default_rng(11).random(5000)
    result = reconstruct(values, np.zeros(5000))
    assert abs(result.mean - 0.5) < 3 * result.error < 0.002
    np.testing.assert_allclose(result.density([-0.1, 0.3, 1.1]), [0, 1, 0], atol=0.01)


def test_weights_and_chains_of_unequal_length():
    rng = np.random.default_rng(12)
    values = [rng.normal(0.4, size=size) for size in (3000, 0, 1000)]
    slopes, weights = [0.3 * rng.normal(size=len(each)) - each for each in values], [np.exp(-0.4 * x) for x in values]
    result = reconstruct(values, slopes, weights)
    assert abs(result.mean) < 3 * result.error < 0.02
    with pytest.raises(UnusableSlopes, match="cannot belong"):
        reconstruct(values, slopes)


@pytest.mark.parametrize("mistake", [np.negative, np.flip, np.zeros_like, lambda g: g / 2, lambda g: g + 0.3])
def test_slopes_that_cannot_belong_to_the_samples(mistake):
    values, slopes = normal(np.random.default_rng(13), 4000)
    with pytest.raises(UnusableSlopes, match="cannot belong"):
        reconstruct(values, mistake(slopes))


def test_too_few_samples():
    values, slopes = normal(np.random.default_rng(14), 400, tau_int=20)
    assert "too few samples" in reconstruct(values, slopes).problems[0]
    for kept in (np.arange(1), np.arange(39), np.arange(400) // 100):
        with pytest.raises(UnusableSlopes, match="too few samples"):
            reconstruct(values[kept], slopes[kept])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": []}, "values must be a 1-D array"),
        ({"values": np.ones((2, 2, 25))}, "values must be a 1-D array"),
        ({"values": np.full(100, 1j)}, "values must be real"),
        ({"slopes": np.full(100, np.nan)}, "slopes must be finite"),
        ({"slopes": np.ones(99)}, r"slopes have \[99\]"),
        ({"weights": -np.ones(100)}, "weights must not be negative"),
        ({"fit": "cubic"}, "fit must be one of"),
    ],
)
def test_bad_input(change, message):
    values, slopes = normal(np.random.default_rng(15), 100)
    with pytest.raises(InputError, match=message):
        reconstruct(**{"values": values, "slopes": slopes} | change)


@settings(max_examples=15)
@given(strategies.integers(0, 2**32), strategies.integers(-30, 30), strategies.floats(-1e4, 1e4))
def test_units_and_origin_do_not_matter(seed, exponent, origin):
    values, slopes = normal(np.random.default_rng(seed), 300)
    unit = 10.0**exponent
    result, moved = reconstruct(values, slopes), reconstruct((values + origin) * unit, slopes / unit)
    assert moved.mean / unit - origin == pytest.approx(result.mean, abs=0.02 * result.error)
    assert moved.error / unit == pytest.approx(result.error, rel=0.02)
    at = np.linspace(-12, 12, 4000)
    assert np.trapezoid(result.density(at), at) == pytest.approx(1, abs=0.01)
