import math
import statistics

import numpy as np
import pytest
from hypothesis import given, strategies

import schwinger
from schwinger.determinants.selectors import order_statistic, order_statistics, penalties, penalty
from schwinger.errors import InputError


def shuffled_ramp(n, sigma):
    ramp = np.arange(n) / np.arange(n).std(ddof=1) * sigma
    return ramp, np.random.default_rng(0).permutation(ramp)


# One step of the index is 4/sqrt(π/2) = 3.1915 in σ. An odd n starts half a step up.
@pytest.mark.parametrize(
    ("n", "sigma", "index"),
    [
        (40, 0.1, 21),
        (40, 3.19, 21),
        (40, 3.20, 22),
        (40, 18, 26),
        (30, 18, 21),
        (41, 1.59, 21),
        (41, 1.60, 22),
        (40, 60.6, 39),
        (40, 60.7, 40),
        (40, 64, 40),  # the formula gives 41
        (40, 1e30, 40),
        (2, 0.1, 2),
        (2, 100, 2),
    ],
)
def test_sigma_moves_the_index_until_it_reaches_n(n, sigma, index):
    ramp, samples = shuffled_ramp(n, sigma)
    assert schwinger.order_statistic(samples) == ramp[index - 1]


@given(strategies.lists(strategies.floats(-50, 50), min_size=2, max_size=60))
def test_selectors_equal_their_formulas(samples):
    n, sigma = len(samples), statistics.stdev(samples)
    index = int(n / 2 + math.sqrt(math.pi / 2) * sigma / 4) + 1
    assert order_statistic(samples) == sorted(samples)[min(index, n) - 1]
    assert penalty(samples) == pytest.approx(statistics.mean(samples) + sigma**2 / (2 * n), abs=1e-9)


def test_the_samples_are_left_as_they_were():
    samples = np.array([3.0, 1.0, 2.0])
    order_statistic(samples)
    assert samples.tolist() == [3, 1, 2]


def test_on_normal_samples_the_corrections_remove_most_of_the_bias():
    rows = np.random.default_rng(0).normal(scale=6.5, size=(100_000, 41))

    def bias(values):
        return np.log(np.exp(-values).mean())

    assert abs(bias(penalties(rows))) < 0.03 < 0.45 < bias(rows.mean(axis=1))
    assert abs(bias(order_statistics(rows))) < 0.1 < 0.7 < bias(np.median(rows, axis=1))


@pytest.mark.parametrize("selector", [order_statistic, penalty])
@pytest.mark.parametrize("samples", [[], [1.0], [1.0, np.nan], [1.0, np.inf], [[1.0, 2.0]] * 2, [1j, 2], ["1", "2"]])
def test_bad_samples_are_refused(selector, samples):
    with pytest.raises(InputError, match="at least two finite"):
        selector(samples)
