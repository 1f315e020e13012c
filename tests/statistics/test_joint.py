import numpy as np
import pytest
from scipy.stats import chi2

from schwinger.statistics.joint import covariance_of_means, equal_means_p_value
from tests.statistics.series import autoregressive, with_rejections

MIXING = np.tril(np.ones((8, 8)))  # neighbours correlate by up to 0.94, as loops do


def loops(rng, length, acceptance, slow=0.5):
    """Two chains of eight correlated observables, one combination of which has tau_int = `slow` before rejections."""
    chains = []
    for _ in range(2):
        parts = rng.normal(size=(length, 8))
        parts[:, -1] = autoregressive(rng, length, slow)
        chains.append(with_rejections(rng, parts @ MIXING.T, acceptance))
    return chains


def test_covariance_of_a_known_process():
    chain = autoregressive(np.random.default_rng(1), 100_000, 3, 8) @ MIXING.T
    assert covariance_of_means([chain]).matrix * len(chain) / 6 == pytest.approx(MIXING @ MIXING.T, rel=0.2)


@pytest.mark.parametrize(("length", "acceptance", "slow"), [(200, 0.5, 0.5), (600, 0.7, 4)])
def test_false_alarms_are_as_rare_as_stated(length, acceptance, slow):
    rng = np.random.default_rng(2)
    p_values, uncorrected = [], []
    for _ in range(400):
        first, second = loops(rng, length, acceptance, slow), loops(rng, 2 * length, 0.9)
        p_values.append(equal_means_p_value(first, second))
        difference = np.concatenate(first).mean(axis=0) - np.concatenate(second).mean(axis=0)
        covariance = sum(covariance_of_means(side).matrix for side in (first, second))
        uncorrected.append(chi2.sf(difference @ np.linalg.solve(covariance, difference), 8))
    p_values = np.array([p for p in p_values if p is not None])
    assert len(p_values) > 380
    assert np.mean(p_values < 0.01) < 0.025
    assert 0.06 < np.mean(p_values < 0.1) < 0.14
    assert np.mean(np.array(uncorrected) < 0.1) > 0.14  # the mistake of taking the covariance as known


def test_a_shift_across_the_correlations_is_found_though_each_mean_agrees():
    rng = np.random.default_rng(3)
    first, second = loops(rng, 600, 0.7), loops(rng, 600, 0.7)
    errors = np.sqrt(2 * np.diag(covariance_of_means(first).matrix))
    assert equal_means_p_value(first, second) > 0.001
    assert equal_means_p_value([chain + 1.2 * errors * (-1) ** np.arange(8) for chain in first], second) < 0.001


def test_too_few_samples_give_no_p_value():
    rng = np.random.default_rng(4)
    assert equal_means_p_value(loops(rng, 15, 0.7), loops(rng, 600, 0.7)) is None
