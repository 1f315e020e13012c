import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import erf

from schwinger.determinants import bias
from schwinger.determinants.estimator import make_estimator
from schwinger.determinants.selectors import order_statistics, penalties
from schwinger.determinants.stochastic import ActionSampler
from schwinger.determinants.survey import survey
from tests.determinants.dense import smooth_field, staggered

QUANTILES = (np.arange(20_000) + 0.5) / 20_000


@pytest.mark.parametrize("sigma", [0, 0.1, 18, 35])
def test_the_exact_root_solves_eq_9_and_lies_above_eq_11(sigma):
    root = bias.exact_root(40, sigma)
    assert root == pytest.approx(math.pi * sigma / 160 * (1 - erf(root / math.sqrt(2)) ** 2) * math.exp(root**2))
    assert 0 <= root - bias.linear_root(40, sigma) + 1e-11 <= root**3 / 2 + 1e-11


def test_eq_9_has_no_root_for_large_sigma():
    assert math.isnan(bias.exact_root(40, 45))


def test_eq_13_matches_the_chi_distribution():
    rng = np.random.default_rng(0)
    pool = 18 * stats.norm.ppf(QUANTILES)
    exact = stats.chi(39, scale=18 / math.sqrt(39)).expect(lambda s: np.exp(bias.linear_root(40, 18) * (18 - s)))
    assert bias.unknown_sigma_error(pool, rng.choice(pool, (40_000, 40))) == pytest.approx(math.log(exact), abs=0.02)


@pytest.mark.parametrize(
    ("measure", "select"), [(bias.order_statistic_bias, order_statistics), (bias.penalty_bias, penalties)]
)
@pytest.mark.parametrize(("n", "sigma"), [(2, 1), (11, 3), (40, 6)])
def test_leaning_resampling_equals_plain_resampling_where_that_works(measure, select, n, sigma):
    rng = np.random.default_rng(0)
    pool = sigma * (stats.gamma(4).ppf(QUANTILES) - 4) / 2  # skewness 1
    plain = np.log(np.exp(-select(rng.choice(pool, (100_000, n)))).mean())
    assert measure(pool, n, 10_000, rng) == pytest.approx(plain, abs=0.02)
    assert abs(plain) > 0.04


def test_the_penalty_bias_matches_its_closed_form_where_plain_resampling_fails():
    n, sigma = 80, 25  # the mean of normal samples is independent of their variance, which is a χ²
    exact = sigma**2 / (2 * n) - (n - 1) / 2 * math.log1p(sigma**2 / (n * (n - 1)))
    pool = sigma * stats.norm.ppf(QUANTILES)
    assert bias.penalty_bias(pool, n, 10_000, np.random.default_rng(0)) == pytest.approx(exact, abs=0.03)


def test_a_mean_ruled_by_one_term_is_unknown():
    assert math.isnan(bias.log_mean_exp(np.append(np.zeros(100), 20)))


def test_the_survey_predicts_what_repeated_estimates_give():
    rng = np.random.default_rng(0)
    links = smooth_field((4, 4), 2, rng, charge=1)
    action = staggered(0.1, 1, (4, 4))
    found = survey(ActionSampler(action, False), None, [links, links], [640, 10], rng)
    estimator = make_estimator(action, "order_statistic", 10, False)
    errors = np.array([estimator.estimate(links, rng).value for _ in range(4000)]) - action.fermion_action(links)
    few, many = (row.selectors["order_statistic"] for row in found.rows)
    assert few.scatter == pytest.approx(errors.std(), rel=0.1)
    weights = np.exp(-errors)
    error = math.hypot(stats.sem(weights) / weights.mean(), few.bias_error)
    assert abs(few.bias - np.log(weights.mean())) < 4 * error < few.bias / 2
    assert all(abs(field.mean_minus_exact) < 4 * field.mean_error for field in found.fields)
    assert many.scatter < 0.25 < few.scatter
    assert found.enough["penalty"] == 640
