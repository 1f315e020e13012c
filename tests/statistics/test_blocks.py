import numpy as np
import pytest
from hypothesis import given, strategies

from schwinger.statistics.blocks import JoinedChains
from tests.dos.normal import correlated

lengths = strategies.lists(strategies.integers(0, 60), min_size=1, max_size=4).filter(lambda each: sum(each) > 15)


@given(lengths, strategies.floats(1, 100))
def test_blocks_never_span_two_chains(lengths, block):
    starts = JoinedChains(lengths).block_starts(block)
    assert {0, *np.cumsum(lengths)} <= {*starts, sum(lengths)}
    assert np.all(np.diff(starts, append=sum(lengths)) > 0)


@given(strategies.integers(0, 2**32))
def test_replicas_are_the_weighted_jackknife(seed):
    series, weights = np.random.default_rng(seed).exponential(size=(2, 400))
    blocks = np.arange(400) // 5
    left_out = [np.average(series[blocks != k], weights=weights[blocks != k]) for k in range(80)]
    expected = (left_out - np.average(series, weights=weights)) * np.sqrt(79 / 80)
    np.testing.assert_allclose(JoinedChains([400], weights).replicas(series, 0.5), expected, atol=1e-12)


@pytest.mark.parametrize("tau_int", [0.5, 3, 20])
def test_errors_of_a_known_autocorrelation(tau_int):
    rng, chains = np.random.default_rng(1), JoinedChains([5000, 3000])
    results = [chains.mean(np.concatenate([correlated(rng, n, tau_int) for n in chains.lengths])) for _ in range(100)]
    errors, taus = np.transpose([(result.error, result.tau_int) for result in results])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(np.sqrt(2 * tau_int / 8000), rel=0.05)
    assert taus.mean() == pytest.approx(tau_int, rel=0.1)


def test_chains_that_disagree_get_a_large_error():
    series = np.random.default_rng(2).normal(size=2000) + np.repeat([-1, 1], 1000)
    assert JoinedChains([1000, 1000]).mean(series).error > 0.3
