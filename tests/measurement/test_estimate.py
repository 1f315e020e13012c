import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError
from schwinger.measurement.guards import estimate, judge
from schwinger.statistics.estimate import derive, log_ratio
from schwinger.statistics.problems import Kind, Problem
from tests.statistics.series import autoregressive, with_rejections


def kinds(result):
    return {fault.kind for fault in result.faults}


def coverage(results, truth):
    return np.mean([abs(result.mean - truth) < 2 * result.error for result in results])


def test_error_and_tau_of_a_known_process():
    rng = np.random.default_rng(1)
    result = estimate([autoregressive(rng, length, 4) for length in (30_000, 50_000)])
    assert result.reliable
    assert result.tau_int == pytest.approx(4, rel=0.1)
    assert result.error == pytest.approx(np.sqrt(8 / 80_000), rel=0.05)


def test_tau_counts_steps_when_only_some_are_measured():
    chain = autoregressive(np.random.default_rng(2), 200_000, 20)
    steps = np.arange(4, len(chain), 5)
    assert estimate([chain[steps]], steps=[steps]).tau_int == pytest.approx(20, rel=0.15)


def test_frozen_chains_are_caught():
    result = estimate([np.zeros(500), np.ones(500)])
    assert {"rarely changes", "chains disagree"} <= kinds(result)
    assert result.error > 0.1  # bare pyerrors gives 0


def test_chains_far_apart_are_caught_and_widen_the_error():
    rng = np.random.default_rng(3)
    result = estimate([rng.normal(0, 1, 1000), rng.normal(5, 1, 1000)])
    assert "chains disagree" in kinds(result)
    assert result.error > 1


def test_a_single_chain_that_drifts_is_caught():
    rng = np.random.default_rng(4)
    assert "chains disagree" in kinds(estimate([rng.normal(size=4000) + np.linspace(0, 0.5, 4000)]))


@pytest.mark.parametrize("shift", [3, 8])
def test_reweighting_out_of_reach_is_caught(shift):
    rng = np.random.default_rng(5)
    for chain in rng.normal(size=(20, 10_000)):
        assert "uneven weights" in kinds(estimate([chain], [np.exp(shift * chain)]))


def test_ten_autocorrelation_times_are_too_few():
    rng = np.random.default_rng(6)
    assert not any(estimate([autoregressive(rng, 200, 20)]).reliable for _ in range(200))


def test_a_few_short_chains_do_not_spoil_a_long_one():
    rng = np.random.default_rng(13)
    assert estimate([autoregressive(rng, length, 5) for length in (1500, *[9] * 20)]).reliable
    assert "too short" in kinds(estimate([autoregressive(rng, 30, 5) for _ in range(100)]))


def test_rare_spikes_on_a_noisy_background_are_caught():
    chain = np.random.default_rng(7).normal(size=2000)
    chain[[100, 700, 1500]] += 100
    assert kinds(estimate([chain])) == {"rare values"}


@pytest.mark.parametrize(("chains", "length"), [(2, 600), (24, 80)])
def test_healthy_runs_pass_and_cover(chains, length):
    rng = np.random.default_rng(8)
    results = [
        estimate([with_rejections(rng, rng.normal(size=length), 0.5) for _ in range(chains)]) for _ in range(400)
    ]
    assert np.mean([result.reliable for result in results]) > 0.99
    assert 0.92 < coverage(results, 0) < 0.98


def test_reweighted_means_cover():
    rng = np.random.default_rng(9)
    chains = [100 + autoregressive(rng, 3000, 1.5) for _ in range(400)]
    results = [estimate([chain], [np.exp(0.7 * chain)]) for chain in chains]
    assert 0.92 < coverage(results, 100.7) < 0.98
    unweighted_errors = [estimate([chain]).error for chain in chains]
    assert np.mean(np.abs([result.mean - 100.7 for result in results]) < 2 * np.array(unweighted_errors)) < 0.92


def test_weighted_error_equals_pyerrors_ratio():
    rng = np.random.default_rng(10)
    values, weights = autoregressive(rng, 500, 2), rng.uniform(0.5, 2, 500)
    ratio = estimate([values * weights]).obs / estimate([weights]).obs
    ratio.gamma_method()
    result = estimate([values], [weights])
    assert (result.mean, result.error) == pytest.approx((ratio.value, ratio.dvalue))


@given(st.lists(st.lists(st.sampled_from([0, 0.1, 1, -3e8, 1e-30]), max_size=14), max_size=3), st.booleans())
def test_never_nan_and_never_reliable_on_scraps(chains, weighted):
    chains = [np.array(chain) for chain in chains]
    result = estimate(chains, [1 + np.abs(chain) for chain in chains] if weighted else None)
    json.dumps(result.as_json(), allow_nan=False)
    assert not result.reliable
    assert result.error != 0


def test_one_value_has_no_error_and_says_so():
    result = estimate([np.array([0.3])])
    assert (result.mean, result.error) == (0.3, None)
    assert "one field" in result.problems[0]


def test_values_that_are_not_finite_are_refused():
    with pytest.raises(InputError, match="finite"):
        estimate([np.array([1.0, np.nan])])


def test_derived_errors_keep_correlations():
    rng = np.random.default_rng(11)
    common = 5 + autoregressive(rng, 2000, 2)
    parents = [estimate([common * (2 + 0.01 * rng.normal(size=2000))]), estimate([common])]
    expected = np.log(parents[0].obs / parents[1].obs)
    expected.gamma_method()
    result = derive(log_ratio, *parents)
    assert result.reliable
    assert (result.mean, result.error) == pytest.approx((expected.value, expected.dvalue), rel=1e-5)
    assert result.error < 0.05 * parents[1].error / parents[1].mean


def test_derived_quantities_inherit_problems_and_need_a_signal():
    noise = np.random.default_rng(12).normal(size=1000)
    noise -= noise.mean()
    good = estimate([9 + noise[::-1]])
    assert kinds(derive(log_ratio, good, estimate([5 + noise]).with_faults([Problem(Kind.POOR_FIT, "why")]))) == {
        "poor fit"
    }
    assert kinds(derive(log_ratio, good, estimate([0.1 + noise]))) == {"weak signal"}
    assert derive(log_ratio, good, estimate([noise - 1])).mean is None


def test_a_logarithm_needs_five_errors():
    noise = np.random.default_rng(12).normal(size=1000)
    noise -= noise.mean()
    error = estimate([noise]).error
    assert [derive(np.log, estimate([noise + signal * error])).reliable for signal in (4.9, 5.3)] == [False, True]
    assert derive(math.log, estimate([noise - 1])).mean is None


def test_a_function_of_several_ensembles_and_of_means_that_are_not_positive():
    rng = np.random.default_rng(14)
    noise = autoregressive(rng, 4000, 3)
    first, second = estimate([noise - noise.mean()], name="a"), estimate([rng.normal(-2, 1, 300)], name="b")
    result = derive(lambda a, b: 3 * a + b, first, second)
    assert result.reliable
    assert (result.mean, result.error) == pytest.approx((second.mean, np.hypot(3 * first.error, second.error)))
    assert result.tau_int == pytest.approx(first.tau_int)
    short = estimate([autoregressive(rng, 100, 20)], name="c")
    assert "too short" in kinds(derive(np.add, first, short))
    assert "too short" in kinds(judge(derive(np.exp, replace(short, faults=()))))


def test_signed_weights_cover_until_the_sign_averages_away():
    """Under the weight 1 + a x, a standard normal x has the mean a."""
    chains = np.random.default_rng(15).normal(size=(300, 2000))
    results = [estimate([chain], [1 + 2 * chain]) for chain in chains]
    assert np.mean([result.reliable for result in results]) > 0.95
    assert 0.92 < coverage(results, 2) < 0.98
    assert coverage([estimate([chain], [np.abs(1 + 2 * chain)]) for chain in chains[:20]], 2) == 0
    assert all("sign problem" in kinds(estimate([chain], [1 + 50 * chain])) for chain in chains[:20])
