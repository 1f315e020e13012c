import numpy as np
import pytest
from hypothesis import given, strategies
from scipy import stats

from schwinger.dos import action_check, derive, improve
from schwinger.dos.controls import _forward_selection, subtract_controls
from schwinger.statistics.blocks import JoinedChains
from tests.dos.normal import correlated, covered, normal


def test_intervals_cover_the_truth_on_a_slow_chain(monkeypatch):
    def repeat(count):
        rng = np.random.default_rng(1)
        for _ in range(count):
            values, slopes = normal(rng, 4000, tau_int=10)
            yield improve(values, slopes, (values + slopes + 0.1 * correlated(rng, 4000, 10))[:, None])

    results = list(repeat(120))
    for name, least_gain in (("plain", 1), ("dos", 2.5), ("best", 6)):
        estimates = [getattr(result, name) for result in results]
        assert covered(estimates) > 0.89
        scatter, error = np.sqrt(np.mean(np.square([(each.mean, each.error) for each in estimates]), axis=0))
        assert 0.75 < scatter / error < 1.2
        assert error < 1.1 * np.sqrt(20 / 4000) / least_gain

    monkeypatch.setattr(JoinedChains, "block_starts", lambda self, length: np.arange(self.size))
    assert covered([result.dos for result in repeat(20)]) < 0.8


def test_useless_controls_gain_nothing_and_cost_nothing():
    """Fitted where they are applied, 150 of them would seem to explain half of the variance."""
    rng = np.random.default_rng(2)
    for _ in range(10):
        values, slopes = normal(rng, 300, noise=10)
        result = improve(values, slopes, rng.normal(size=(300, 150)))
        assert 0.8 * result.plain.error < result.best.error <= result.plain.error


def test_a_fold_has_no_say_in_its_own_coefficients():
    rng = np.random.default_rng(3)
    controls, chains = rng.normal(size=(1000, 2)), JoinedChains([1000])
    values = controls @ [2.0, -1.0] + 0.1 * rng.normal(size=1000)
    changed = values + 5 * controls[:, 0] * (np.arange(1000) < 100)
    before, after = (each - subtract_controls(each, [controls], chains, 0.5).samples for each in (values, changed))
    np.testing.assert_allclose(after[:100], before[:100], atol=1e-9)
    assert np.abs(after[100:] - before[100:]).max() > 0.5


def test_refits_measure_the_noise_of_the_coefficients():
    """Least squares with p controls on n samples adds about p/n to the variance."""
    rng, chains, shares = np.random.default_rng(11), JoinedChains([1000]), []
    for controls, noise in zip(rng.normal(size=(20, 1000, 20)), rng.normal(size=(20, 1000)), strict=True):
        shares.append(
            1000 * np.sum(subtract_controls(controls.sum(axis=1) + noise, [controls], chains, 0.5).refits ** 2)
        )
    assert np.mean(shares) == pytest.approx(20 / 1000, rel=0.25)


@given(strategies.integers(0, 2**32))
def test_forward_selection_is_greedy_least_squares(seed):
    rng = np.random.default_rng(seed)
    table = np.column_stack([np.ones(40), rng.normal(size=(40, 6)) @ rng.normal(size=(6, 6))])
    used, coefficients = _forward_selection(table.T @ table, np.zeros(7), 4)
    for count in range(1, 5):
        fits = {
            column: np.linalg.lstsq(table[:, [*used[:count], column]], table[:, -1])[:2]
            for column in set(range(6)) - set(used[:count])
        }
        assert used[count] == min(fits, key=lambda column: fits[column][1])
        np.testing.assert_allclose(coefficients[: count + 1, count], fits[used[count]][0], rtol=1e-5, atol=1e-8)


def test_a_control_that_owes_its_zero_mean_to_unseen_samples_is_not_used():
    """The difference of the two is 1 + 0.01 noise here, as if one sample in a million made up for it."""
    noise, other = np.random.default_rng(14).normal(size=(2, 2000))
    controls = np.column_stack([other, other + 1 + 0.01 * noise])
    assert abs(subtract_controls(other + 0.1 * noise, [controls], JoinedChains([2000]), 0.5).samples.mean()) < 0.01


def test_repeated_and_constant_controls_do_no_harm():
    values, slopes = normal(np.random.default_rng(4), 2000)
    noise = values + slopes
    result = improve(values, slopes, np.column_stack([noise, noise, 0 * noise, (noise + values / 100)]))
    assert abs(result.best.mean) < 3 * result.best.error < result.dos.error


def test_offsets_count_in_best_alone_and_one_sample_may_escape_them():
    rng = np.random.default_rng(5)
    values, slopes = normal(rng, 2000, noise=10)
    result = improve(values, slopes, offsets=0.02 * rng.normal(size=2000) - values)
    assert result.best.error == pytest.approx(np.hypot(0.02 / np.sqrt(2000), 1 / 2000), rel=0.15)
    assert (result.plain, result.dos) == (improve(values, slopes).plain, improve(values, slopes).dos)


def test_a_sign_belongs_to_the_weights_and_not_to_the_identities():
    """Under sign(O + 2) times a normal density, the mean is 2 φ(2) / (2 Φ(2) - 1)."""
    values, slopes = normal(np.random.default_rng(13), 20_000)
    signs, truth = np.sign(values + 2), 2 * stats.norm.pdf(2) / (2 * stats.norm.cdf(2) - 1)
    result = improve(values, slopes, slopes[:, None], signs, signs=signs)
    for each in (result.dos, result.best):
        assert abs(each.mean - truth) < 3 * each.error < 3 * 0.9 * result.plain.error
    assert "wrong slopes" in improve(values, slopes, slopes[:, None], signs).problems[0]


def test_wrong_slopes_leave_the_plain_mean_and_a_reason():
    values, slopes = normal(np.random.default_rng(6), 2000)
    result = improve(values, -slopes, (values + 1)[:, None])
    assert result.best == result.plain
    assert result.dos.mean is None
    assert "wrong slopes" in result.as_json()["problems"][0]


def test_a_function_of_means_sees_their_correlation():
    rng = np.random.default_rng(7)
    (common, common_slopes), own = normal(rng, 4000), 0.1 * rng.normal(size=4000)
    first, second = improve(10 + common, common_slopes), improve(10 + common + own, common_slopes)
    result = derive(lambda a, b: np.log(a / b), first, second)
    assert result.plain.mean == pytest.approx(np.log(first.plain.mean / second.plain.mean))
    assert result.plain.error == pytest.approx(0.01 / np.sqrt(4000), rel=0.15)
    assert abs(result.best.mean) < 3 * result.best.error <= 3 * result.plain.error
    assert result.reliable


def test_a_function_of_a_mean_that_is_lost_in_noise_is_flagged():
    values, slopes = normal(np.random.default_rng(8), 1000, noise=10)
    for mean, problem in ((0.07, "weak signal"), (-1, "undefined")):
        assert problem in derive(np.log, improve(values - values.mean() + mean, slopes)).problems[0]


def test_a_function_has_no_dos_estimate_where_that_alone_is_lost_in_noise():
    values, slopes = normal(np.random.default_rng(12), 1000, noise=10)
    result = derive(np.log, improve(values + 0.5, slopes))
    assert result.dos.mean is None
    assert result.reliable


def test_the_action_check_fails_half_the_time_at_its_stated_reach():
    rng = np.random.default_rng(9)
    draws = rng.normal(size=(60, 1000, 3))
    checks = list(map(action_check, draws))
    assert all(check.passed for check in checks)
    reach = np.mean([check.reach(np.array([0, 2, 1])) for check in checks])
    for factor, least, most in ((0.5, 0, 0.15), (1, 0.3, 0.75), (1.7, 0.95, 1)):
        shifted = draws + factor * reach * np.array([0, 2, 1])
        assert least <= np.mean([not action_check(each).passed for each in shifted]) <= most


def test_rare_large_forces_raise_no_false_alarm():
    draws = np.random.default_rng(10).lognormal(sigma=2, size=(300, 300, 1)) - np.exp(2)
    naive = draws.mean(axis=(1, 2)) / draws.std(axis=(1, 2)) * np.sqrt(300)
    assert np.sum(np.abs(naive) > 4) > 5
    assert sum(not action_check(each).passed for each in draws) <= 1
